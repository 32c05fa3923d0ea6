"""Scores results against ground truth, and writes the report."""
