"""Operators on depth images, points and their votes."""
