"""Operators on 2D boxes, regions and masks."""
