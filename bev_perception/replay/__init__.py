"""Runs a pipeline over every frame of a recording."""
