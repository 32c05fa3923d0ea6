"""The rigs that training simulates, and the record of those that a model learns."""

from collections.abc import Iterable
from dataclasses import replace
from math import exp, log

import numpy as np

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.views.trained_rig import TrainedCamera, TrainedRig
from bev_perception.bevdet.views.view_plan import ViewPlan, full_width
from bev_perception.sensors.frame import View
from bev_perception.simulation.driving.cameras import SimulatedCamera, simulated_cameras
from bev_perception.simulation.driving.settings import DriveSettings

SIMULATED_HEIGHTS = 0.45, 3.1
SIMULATED_LEAST_FOCAL = 180.0
_SECONDS, _RATE = 5, 2


def varied_drive(seed: int) -> tuple[DriveSettings, list[SimulatedCamera]]:
    """Return a drive whose rig follows from its seed. One in eight has the default rig."""
    random = np.random.default_rng([seed, 2])
    default = DriveSettings(seed=seed, seconds=_SECONDS, rate=_RATE)
    if random.random() < 1 / 8:
        return default, simulated_cameras(default)
    height = exp(random.uniform(log(SIMULATED_HEIGHTS[0]), log(SIMULATED_HEIGHTS[1])))
    changes = {"camera_height": height}
    if random.random() < 0.5:
        level = default.model_copy(update=changes)
        return level, simulated_cameras(level)
    settings = default.model_copy(update=changes | _optics_and_tilts(random))
    return settings, [_displaced(camera, random) for camera in simulated_cameras(settings)]


def _optics_and_tilts(random: np.random.Generator) -> dict[str, object]:
    # The columns are the share, cameras, fisheye, field of view and width.
    kinds = [
        (0.53, 6, False, (56, 69), (448, 800)),
        (0.09, 3, False, (110, 130), (800, 1280)),
        (0.04, 2, True, (180, 200), (640, 1120)),
        (0.11, 6, False, (72, 100), (512, 800)),
        (0.23, 4, True, (150, 195), (608, 1120)),
    ]
    _, cameras, fisheye, field, widths = kinds[random.choice(5, p=[kind[0] for kind in kinds])]
    width = 16 * round(random.uniform(*widths) / 16)
    tilt = random.choice([0.2, 1])
    return {
        "cameras": cameras,
        "fisheye": fisheye,
        "field_of_view": random.uniform(*field),
        "width": width,
        "height": width * 9 // 16,
        "distortion": 0.0 if fisheye else random.choice([0, 0, -0.15]),
        "pitch": tuple(tilt * random.uniform(-13, 28 if fisheye else 16, cameras)),
        "roll": tuple(tilt * random.uniform(-13, 13, cameras)),
    }


def _displaced(camera: SimulatedCamera, random: np.random.Generator) -> SimulatedCamera:
    pose = camera.base_from_camera.copy()
    pose[:2, 3] *= random.uniform(0.2, 2.2)
    pose[2, 3] = np.clip(pose[2, 3] * random.uniform(0.9, 1.1), *SIMULATED_HEIGHTS)
    return replace(camera, base_from_camera=pose)


def rig_to_learn(views: Iterable[View], config: BevDetConfig) -> TrainedRig:
    """Return the rig of a model that is tuned on these cameras, whose base is on the ground.

    It keeps its trained cameras. One that no view of those can show is learned as it is.
    """
    views = list(views)
    heights = [float(view.base_from_camera[2, 3]) for view in views]
    ranges = {
        "heights": (min(heights), max(heights)),
        "least_focal": min(float(view.intrinsics[0, 0]) for view in views),
        "tolerance": config.rig.tolerance if config.rig else 1.0,
    }
    cameras = list(config.rig.cameras) if config.rig else []
    for view in views:
        rig = TrainedRig.model_validate(ranges | {"cameras": cameras}) if cameras else None
        plan = ViewPlan(view, config.model_copy(update={"rig": rig}))
        if config.rig:
            shown = plan.field.sees_horizon and plan.field.sees_ground
        else:
            shown = rig is not None and plan.is_like_trained(view)
        if not shown:
            cameras.append(TrainedCamera.of(view, full_width(view, config.input_size)))
    return TrainedRig.model_validate(ranges | {"cameras": cameras})
