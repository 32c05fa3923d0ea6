"""SOLOv2 and Faster R-CNN, which find 2D instances in the images of each camera."""
