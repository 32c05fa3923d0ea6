from bev_perception.cli.main import main

main()
