"""From camera and TF messages to posed sets of images. Live topics and bags share all of it."""
