"""Scores 3D boxes with the metrics of nuScenes."""
