"""Training and fine-tuning BEVDet on bags that hold ground truth."""
