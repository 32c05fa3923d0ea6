"""Scores 2D boxes with the average precision of COCO."""
