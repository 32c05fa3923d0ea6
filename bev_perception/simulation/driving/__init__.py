"""Simulates a camera rig that drives through traffic."""
