"""Runs and resumes a training loop, for any family of models."""
