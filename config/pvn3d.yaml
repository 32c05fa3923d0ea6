# The parameters of the pvn3d node, at their defaults. `bev-perception replay --params` reads the
# same file.
/**:
  ros__parameters:
    # The folder that `bev-perception import` made. `model:=` and `--model` override it.
    model: ""
    # auto, tensorrt, torch or onnxruntime.
    engine: auto
    # Of the network on a GPU: fp16 or fp32.
    precision: fp16
    # false leaves configuring and activating to a lifecycle manager.
    autostart: true

    # Either an organised, coloured PointCloud2. With no topic at all, the node takes /camera/points.
    cloud_topic: ""
    # Or colour, and depth that is aligned to it. Their compressed topics are used if they are silent.
    image_topic: ""
    depth_topic: ""
    # Needed only if the colour's CameraInfo is not on the camera_info beside it.
    info_topic: ""
    # Seconds by which the stamps of colour and depth may differ.
    max_skew: 0.05

    # Poses must score above this.
    score_threshold: 0.2
    # Of the 12,288 sampled points, how many must agree on an object's centre.
    min_points: 10
    # Refine poses by ICP. Needs Open3D, and a model that was imported with --meshes.
    refine: false
    # Publish a TF frame for each object, named like PREFIXcan_0.
    publish_tf: false
    tf_prefix: ""
