"""The 2D models in PyTorch, and their import from a checkpoint."""
