"""Keeps the identity of each object from frame to frame."""
