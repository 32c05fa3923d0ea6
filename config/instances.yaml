# These are the parameters of the instances node, at their defaults. The commands read the
# same file through --params.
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

    # List one topic for each camera. TOPIC/compressed is used if TOPIC is silent.
    image_topics:
      - /camera/image_raw

    # Instances must score above this. COCO results use 0.05.
    score_threshold: 0.3
    # Faster R-CNN examines this many regions of each image, up to 1000.
    proposals: 1000
    # SOLOv2 lowers the scores of overlapping masks by a gaussian or a linear rule.
    matrix_nms: gaussian

    # The node runs this ONNX classifier on each instance's crop.
    classifier: ""
    # Name the classifier's outputs, as a list or between commas. Without names, they are numbered.
    classifier_labels: ""
    # Name the classes to crop, such as "traffic light". Without names, all classes are cropped.
    classifier_classes: ""
    # The classifier gets (RGB / 255 - mean) / std, or plain bytes if it takes those.
    classifier_mean: [0.485, 0.456, 0.406]
    classifier_std: [0.229, 0.224, 0.225]
