"""Checks a machine and its cameras before a node runs on them."""
