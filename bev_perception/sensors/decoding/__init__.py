"""Reads the pixels and points of each kind of message."""
