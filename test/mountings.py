"""Random lenses and mountings, and a small model's configuration that names its rig."""

import numpy as np

from bev_perception.bevdet.views.trained_rig import TrainedCamera, TrainedRig
from bev_perception.errors import SetupError
from bev_perception.sensors.cameras.camera import camera_from_info
from bev_perception.sensors.transforms import BODY_FROM_OPTICAL, level_pose, tilted_pose
from test.drives import camera_info
from test.small_models import CONFIGS

SMALL_RIG = TrainedRig(cameras=(TrainedCamera((126.4, 126.4), (80, 19), 1.5),))
"""The cameras of `made_frame`, as the small models see them."""
SMALL_CONFIG = CONFIGS["temporal"].model_copy(update={"rig": SMALL_RIG})


def any_calibration(random, size):
    """The fields of a CameraInfo, for a pinhole, one of OpenCV's distortions, or a fisheye."""
    while True:
        fields = _drawn_calibration(random, size)
        try:
            camera_from_info(
                camera_info(size=size, **fields), "/info", rectified=False, stated=True
            )
        except SetupError as error:
            if "folds" in str(error):  # A few of the widest lenses do.
                continue
        return fields


def _drawn_calibration(random, size):
    kind = random.integers(4)
    if kind == 3:
        focal = size[0] / np.radians(random.uniform(100, 210))
        model, coefficients = "equidistant", random.normal(0, 1, 4) * [0.02, 0.003, 3e-4, 2e-5]
    else:
        focal = size[0] / 2 / np.tan(np.radians(random.uniform(45, 120)) / 2)
        spreads = [0.04, 0.004, 2e-3, 2e-3, 1e-4, 0.03, 0.003, 1e-4, *[1e-3] * 4, 0.01, 0.01]
        coefficients = (random.normal(0, 1, 14) * spreads)[: [0, 5, 14][kind]]
        model = "rational_polynomial" if kind == 2 else "plumb_bob"
    centre = np.multiply(size, random.uniform(0.46, 0.54, 2))
    k = [focal, 0, centre[0], 0, focal * random.uniform(0.98, 1.02), centre[1], 0, 0, 1]
    return {"k": np.array(k), "distortion_model": model, "d": coefficients}


def any_mounting(random):
    position = *random.uniform(-1.5, 1.5, 2), random.uniform(0.5, 3)
    pitch, roll = random.uniform(-0.15, 0.2), random.uniform(-0.25, 0.25)
    roll += random.choice([0, 0, np.pi / 2, np.pi])
    level = level_pose(random.uniform(-np.pi, np.pi), position)
    return level @ tilted_pose(pitch, roll) @ BODY_FROM_OPTICAL
