"""The poses of rigid objects, as results."""
