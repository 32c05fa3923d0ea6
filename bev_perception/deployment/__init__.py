"""Makes a model ready for TensorRT, as INT8 or as one graph with plugins."""
