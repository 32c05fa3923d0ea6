"""The PyTorch layers, checkpoint reading and ONNX export that all families share."""
