"""The `torch` engine, which runs ONNX stages with PyTorch, cuDNN and kernels of its own."""
