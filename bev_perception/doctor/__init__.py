"""Checks of a machine and of a rig, before the node runs on them."""
