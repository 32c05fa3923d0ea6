"""Quantises a model to INT8, and checks that it agrees with the float model."""
