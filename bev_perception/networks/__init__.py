"""PyTorch definitions, checkpoint import and ONNX export."""
