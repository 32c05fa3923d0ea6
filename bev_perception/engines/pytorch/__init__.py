"""The `torch` engine, which runs stages with PyTorch, cuDNN and kernels of its own.

`nodes` gives each ONNX node a PyTorch function, `fusion` merges neighbouring ones, `streams` finds
those that can run side by side, and `graph` runs them. Inside a graph, a map is indexed as [batch,
channel, row, column], and is normally stored with its channels last.
"""
