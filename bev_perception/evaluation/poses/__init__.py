"""Scores poses with the metrics of LineMOD and YCB-Video."""
