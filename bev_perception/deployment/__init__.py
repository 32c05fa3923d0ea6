"""The operators as TensorRT plugins, and whole pipelines as single ONNX graphs that use them."""
