"""Operators that upload, decode and resample images."""
