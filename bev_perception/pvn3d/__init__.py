"""PVN3D: colour and depth in, 6-DoF poses out."""
