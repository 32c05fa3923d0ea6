"""Operators on the grid that is seen from above."""
