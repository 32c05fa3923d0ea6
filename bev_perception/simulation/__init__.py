"""Makes seeded scenes that have ground truth."""
