"""Converts nuScenes to bags, and results to its submission format."""
