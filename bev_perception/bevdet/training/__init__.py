"""Trains and fine-tunes BEVDet on drives that have ground truth."""
