"""The BEVDet4D pipeline: a posed set of images in, boxes out."""
