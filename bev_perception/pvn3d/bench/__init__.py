"""The cases and baselines with which `bench` times PVN3D."""
