"""Turns camera and TF messages into frames, for live topics and bags alike."""
