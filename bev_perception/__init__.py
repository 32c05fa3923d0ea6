"""Camera-only 3D detection with velocities: BEVDet4D on the GPU, live or from a bag."""
