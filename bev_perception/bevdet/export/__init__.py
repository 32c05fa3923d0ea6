"""What `export` needs to know of BEVDet."""
