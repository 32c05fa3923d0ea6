"""The nuScenes data set: its classes, its tables as bags, and its submission format."""
