"""What `doctor` checks of a rig for BEVDet."""
