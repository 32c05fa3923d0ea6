"""Gives a bag or a data set as frames, with their ground truth."""
