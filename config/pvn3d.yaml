# These are the parameters of the pvn3d node, at their defaults. The commands read the same
# file through --params.
/**:
  ros__parameters:
    # The node runs this model folder, which `bev-perception import` made.
    # `model:=` and `--model` override it.
    model: ""
    # This engine runs the networks. Write auto, tensorrt, torch or onnxruntime.
    engine: auto
    # On a GPU, the network runs in fp16 or fp32.
    precision: fp16
    # The node configures and activates itself. Set false to leave that to a lifecycle manager.
    autostart: true

    # The node reads an organised, coloured PointCloud2 from this topic. If no topic at all is
    # given, it takes /camera/points.
    cloud_topic: ""
    # In place of a cloud, the node can read colour and depth. It
    # uses their compressed topics if these two are silent.
    image_topic: ""
    depth_topic: ""
    # Name the colour's CameraInfo topic only if it is not the camera_info beside image_topic.
    info_topic: ""
    # Write true if the colour images are rectified, and false if not. With auto, they are if their
    # topic is named like image_rect.
    rectified: auto
    # The stamps of colour and depth may differ by this many seconds.
    max_skew: 0.05

    # Poses must score above this.
    score_threshold: 0.2
    # At least this many of the 12,288 sampled points must agree on an object's centre.
    min_points: 10
    # Set true to refine poses by ICP. That needs Open3D, and a model imported with --meshes.
    refine: false
    # Set true to publish a TF frame for each object. Its name is tf_prefix followed by the
    # object's id, such as can_0.
    publish_tf: false
    tf_prefix: ""
