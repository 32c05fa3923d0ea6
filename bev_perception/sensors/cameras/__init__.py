"""Models a camera by its calibration and its lens."""
