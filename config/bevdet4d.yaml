# The parameters of the bevdet4d node, at their defaults. `bev-perception replay --params` reads
# the same file.
/**:
  ros__parameters:
    # The folder that `bev-perception import` or `train` made. `model:=` and `--model` override it.
    model: ""
    # auto, tensorrt, torch or onnxruntime.
    engine: auto
    # Boxes must score above this. nuScenes results use 0.1.
    score_threshold: 0.3
    # false leaves configuring and activating to a lifecycle manager.
    autostart: true

    # true reads cameras outside the range that the model serves. Their boxes are wrong, so use it
    # only for measuring.
    allow_untrained_rig: false

    # One topic for each camera, in any order. TOPIC/compressed is used if TOPIC is silent.
    image_topics:
      - /cam_front_left/image_raw
      - /cam_front/image_raw
      - /cam_front_right/image_raw
      - /cam_back_left/image_raw
      - /cam_back/image_raw
      - /cam_back_right/image_raw
    # Needed only if CameraInfo is not on the camera_info beside each image topic.
    # info_topics: [/cam_front_left/info, ...]

    # Seconds by which the stamps of one set of images may differ. One frame period is a limit too.
    max_skew: 0.5
    # Start on each image of staggered cameras as it arrives. On a GPU, false gives replay's boxes
    # bit for bit, and true gives them sooner and to within FP16 rounding.
    head_start: true

    # The vehicle's frame. Empty: base_link, or what carries the cameras.
    base_frame: ""
    # Metres from the ground up to it. auto: from base_footprint, or else zero.
    base_height: auto
    # Correct for the pitch and roll of the body that odometry shows.
    body_tilt: true
    # The robot's corners in the base frame. No box is reported within them.
    # body_outline: "[[3.6, 0.9], [3.6, -0.9], [-1.0, -0.9], [-1.0, 0.9]]"
    # An image file for each of image_topics, black where it sees the robot, or "" for none.
    # body_masks: [~/masks/front_left.png, "", ...]
    # The frame of the boxes. Empty: the base frame.
    output_frame: ""
    # The frame in which the vehicle moves smoothly. Empty: odom, or the first that it moves in.
    # For a rig that stands still, give the base frame.
    odom_frame: ""
