"""The cases and baselines with which `bench` times the 2D models."""
