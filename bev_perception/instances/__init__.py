"""2D instances in each camera: SOLOv2 and Faster R-CNN."""
