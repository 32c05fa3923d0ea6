"""BEVDet in PyTorch, and its import from a checkpoint."""
