# These are the parameters of the bevdet4d node, at their defaults. The commands read the
# same file through --params.
/**:
  ros__parameters:
    # The node runs this model folder, which `bev-perception import` or `train` made.
    # `model:=` and `--model` override it.
    model: ""
    # This engine runs the networks. Write auto, tensorrt, torch or onnxruntime.
    engine: auto
    # Boxes must score above this. nuScenes results use 0.1.
    score_threshold: 0.3
    # The node configures and activates itself. Set false to leave that to a lifecycle manager.
    autostart: true

    # Set true to read cameras outside the range that the model serves. Their boxes are wrong, so
    # use it only for measuring.
    allow_untrained_rig: false

    # List one topic for each camera, in any order. TOPIC/compressed is used if TOPIC is silent.
    image_topics:
      - /cam_front_left/image_raw
      - /cam_front/image_raw
      - /cam_front_right/image_raw
      - /cam_back_left/image_raw
      - /cam_back/image_raw
      - /cam_back_right/image_raw
    # List the CameraInfo topics only if they are not the camera_info beside each image topic.
    # info_topics: [/cam_front_left/info, ...]
    # Write true if the images are rectified, false if not, or a list with one for each camera. With
    # auto, those of topics named like image_rect are.
    rectified: auto

    # The stamps of one set of images may differ by this many seconds, and by no more than one
    # frame period.
    max_skew: 0.5
    # The node starts on each image of staggered cameras as it arrives. On a GPU, false gives
    # replay's boxes bit for bit, and true gives them sooner and to within FP16 rounding.
    head_start: true

    # This TF frame is the vehicle's own. If it is empty, the node takes base_link, or else the
    # frame that carries the cameras.
    base_frame: ""
    # The base frame is this many metres above the ground. With auto, the node takes the height
    # from base_footprint, or else zero.
    base_height: auto
    # The node corrects for the pitch and roll of the body that odometry shows.
    body_tilt: true
    # List the robot's corners in the base frame. No box is reported whose centre is within them.
    # body_outline: "[[3.6, 0.9], [3.6, -0.9], [-1.0, -0.9], [-1.0, 0.9]]"
    # List an image file for each of image_topics, or "" for none. A mask is black where its
    # camera sees the robot.
    # body_masks: [~/masks/front_left.png, "", ...]
    # The boxes are given in this TF frame. If it is empty, they are given in the base frame.
    output_frame: ""
    # The vehicle moves smoothly in this TF frame. If it is empty, the node takes odom, or else the
    # first frame that the vehicle moves in. For a rig that stands still, give the base frame.
    odom_frame: ""
    # If TF does not have the vehicle's motion, name the topic of its nav_msgs/Odometry.
    odom_topic: ""
