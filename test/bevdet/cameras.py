"""A camera's view without pixels, for tests of geometry alone."""

import numpy as np

from bev_perception.benchmark.stand_ins import base_from_camera
from bev_perception.bevdet.views.framing import Framing
from bev_perception.sensors.frame import View
from bev_perception.sensors.image import CompressedImage
from bev_perception.sensors.transforms import pitched_down


def view(size=(1600, 900), focal=1260, centre=(810, 480), height=1.5, pitch=0):
    intrinsics = np.array([[focal, 0, centre[0]], [0, focal, centre[1]], [0, 0, 1]])
    pose = pitched_down(base_from_camera(0, 6), np.radians(pitch))
    pose[2, 3] = height
    return View(CompressedImage(b"", size), intrinsics, pose)


def network_views(cameras, config):
    """Return the views of a single frame, whether or not the model serves its cameras."""
    framing = Framing(config, max(cameras) + 1)
    return list(framing.views(cameras, allow_untrained_rig=True).values())
