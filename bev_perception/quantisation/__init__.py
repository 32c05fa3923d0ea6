"""INT8 models, calibrated on a recording and checked against the float model."""
