"""2D boxes and masks, as results."""
