"""Finds in TF where the cameras, the vehicle and the ground are."""
