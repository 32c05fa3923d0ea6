"""BEVDet4D, which turns the images of a camera rig into 3D boxes with velocities."""
