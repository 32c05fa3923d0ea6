# What bevdet4d.launch.py runs when it is given no model.
/**/simulator:
  ros__parameters:
    # Any option of `bev-perception simulate` can be set here.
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
