"""Reads a model folder, and runs its stages."""
