import subprocess
import sys


def bev_perception(*arguments, without=(), **options):
    """Run the command line in a process that cannot import the modules of `without`."""
    blocked = f"import sys; sys.modules.update(dict.fromkeys({list(without)}))"
    script = f"{blocked}; from bev_perception.cli.main import main; main()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)
