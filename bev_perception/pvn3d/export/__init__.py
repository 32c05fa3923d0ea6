"""What `export` needs to know of PVN3D."""
