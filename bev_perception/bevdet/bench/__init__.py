"""The cases and baselines with which `bench` times BEVDet."""
