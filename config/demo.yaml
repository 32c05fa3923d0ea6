# bevdet4d.launch.py uses these parameters when it is given neither a model nor a parameter file.
/**/simulator:
  ros__parameters:
    # You can set any option of `bev-perception simulate` here, except its output.
    seconds: 30.0
    rate: 6.0

/**/bevdet4d:
  ros__parameters:
    model: demo
    image_topics:
      - cam_front_left/image_raw/compressed
      - cam_front/image_raw/compressed
      - cam_front_right/image_raw/compressed
      - cam_back_left/image_raw/compressed
      - cam_back/image_raw/compressed
      - cam_back_right/image_raw/compressed
