# The parameters of the instances node, at their defaults. `bev-perception replay --params` reads
# the same file.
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

    # One topic for each camera. TOPIC/compressed is used if TOPIC is silent.
    image_topics:
      - /camera/image_raw

    # Instances must score above this. COCO results use 0.05.
    score_threshold: 0.3
    # Faster R-CNN: the regions of an image that its second stage looks at, up to 1000.
    proposals: 1000
    # SOLOv2: how overlap lowers a score, gaussian or linear.
    matrix_nms: gaussian

    # An ONNX classifier to run on each instance's crop.
    classifier: ""
    # The names of its outputs, as a list or between commas. Empty: their numbers.
    classifier_labels: ""
    # The classes to crop, such as "traffic light". Empty: all.
    classifier_classes: ""
    # It gets (RGB / 255 - mean) / std, or plain bytes if it takes those.
    classifier_mean: [0.485, 0.456, 0.406]
    classifier_std: [0.229, 0.224, 0.225]
