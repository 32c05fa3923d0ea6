"""Draws lines and text, and writes videos, for any kind of result."""
