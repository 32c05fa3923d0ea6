"""PVN3D in PyTorch, and its import from a checkpoint."""
