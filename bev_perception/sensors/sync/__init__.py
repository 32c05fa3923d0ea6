"""Groups the images of several cameras into sets."""
