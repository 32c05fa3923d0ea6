"""The random rigs with which training simulates its drives."""

from dataclasses import replace
from math import exp, log
from typing import NamedTuple

import numpy as np

from bev_perception.simulation.driving.cameras import SimulatedCamera, simulated_cameras
from bev_perception.simulation.driving.settings import DriveSettings

SIMULATED_HEIGHTS = 0.45, 3.1
"""The heights of the lowest and the highest simulated camera, in metres."""
SIMULATED_LEAST_FOCAL = 180.0
"""The least focal length, in pixels, that a model of simulated drives records."""

_DRIVE_SECONDS = 5
_SETS_A_SECOND = 2
_DEFAULT_RIG_SHARE = 1 / 8
_LEVEL_RIG_SHARE = 0.5
"""The share of the other rigs that differ from the default one only in their height."""

_WIDTH_MULTIPLE = 16
_DISTORTIONS = 0, 0, -0.15
"""The distortions from which one is drawn for any lens but a fisheye."""
_PITCH_DEGREES = -13, 16
_FISHEYE_PITCH_DEGREES = -13, 28
_ROLL_DEGREES = -13, 13
_TILT_SCALES = 0.2, 1
"""The factors from which one is drawn for all the pitches and rolls of a rig."""
_OFFSET_SCALES = 0.2, 2.2
"""The range of the factor on a camera's horizontal offset from the base."""
_HEIGHT_SCALES = 0.9, 1.1
"""The range of the factor on one camera's height."""


class _Optics(NamedTuple):
    """One kind of rig, with the ranges of its fields of view in degrees and widths in pixels."""

    share: float
    cameras: int
    fisheye: bool
    fields_of_view: tuple[int, int]
    widths: tuple[int, int]


_OPTICS = [
    _Optics(share=0.53, cameras=6, fisheye=False, fields_of_view=(56, 69), widths=(448, 800)),
    _Optics(share=0.09, cameras=3, fisheye=False, fields_of_view=(110, 130), widths=(800, 1280)),
    _Optics(share=0.04, cameras=2, fisheye=True, fields_of_view=(180, 200), widths=(640, 1120)),
    _Optics(share=0.11, cameras=6, fisheye=False, fields_of_view=(72, 100), widths=(512, 800)),
    _Optics(share=0.23, cameras=4, fisheye=True, fields_of_view=(150, 195), widths=(608, 1120)),
]


def varied_drive(seed: int) -> tuple[DriveSettings, list[SimulatedCamera]]:
    """Return a drive whose rig follows from its seed. One in eight has the default rig."""
    random = np.random.default_rng([seed, 2])
    default = DriveSettings(seed=seed, seconds=_DRIVE_SECONDS, rate=_SETS_A_SECOND)
    if random.random() < _DEFAULT_RIG_SHARE:
        return default, simulated_cameras(default)

    lowest, highest = SIMULATED_HEIGHTS
    height = exp(random.uniform(log(lowest), log(highest)))
    level = default.model_copy(update={"camera_height": height})
    if random.random() < _LEVEL_RIG_SHARE:
        return level, simulated_cameras(level)

    varied = level.model_copy(update=_draw_optics_and_tilts(random))
    return varied, [_displaced(camera, random) for camera in simulated_cameras(varied)]


def _draw_optics_and_tilts(random: np.random.Generator) -> dict[str, object]:
    """Return the fields of `DriveSettings` that give a rig random lenses, sizes and tilts."""
    shares = [optics.share for optics in _OPTICS]
    optics = _OPTICS[random.choice(len(_OPTICS), p=shares)]
    width = _WIDTH_MULTIPLE * round(random.uniform(*optics.widths) / _WIDTH_MULTIPLE)
    tilt_scale = random.choice(_TILT_SCALES)
    field_of_view = random.uniform(*optics.fields_of_view)
    distortion = 0.0 if optics.fisheye else random.choice(_DISTORTIONS)
    pitch_range = _FISHEYE_PITCH_DEGREES if optics.fisheye else _PITCH_DEGREES
    pitches = tilt_scale * random.uniform(*pitch_range, optics.cameras)
    rolls = tilt_scale * random.uniform(*_ROLL_DEGREES, optics.cameras)
    return {
        "cameras": optics.cameras,
        "fisheye": optics.fisheye,
        "field_of_view": field_of_view,
        "width": width,
        "height": width * 9 // 16,
        "distortion": distortion,
        "pitch": tuple(pitches),
        "roll": tuple(rolls),
    }


def _displaced(camera: SimulatedCamera, random: np.random.Generator) -> SimulatedCamera:
    """Return the camera moved in or out, and a little up or down, at random."""
    pose = camera.base_from_camera.copy()
    pose[:2, 3] *= random.uniform(*_OFFSET_SCALES)
    height = pose[2, 3] * random.uniform(*_HEIGHT_SCALES)
    pose[2, 3] = np.clip(height, *SIMULATED_HEIGHTS)
    return replace(camera, base_from_camera=pose)
