"""3D boxes with velocities, as results."""
