"""PVN3D, which turns colour and depth into the 6-DoF poses of known objects."""
