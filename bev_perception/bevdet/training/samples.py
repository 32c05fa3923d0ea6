"""One frame as training keeps it: the images of its views, their geometry and the true boxes."""

from dataclasses import replace
from math import radians
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.geometry import RigGeometry, input_from_feature
from bev_perception.bevdet.views.framing import Framing, NetworkView, view_images
from bev_perception.ops.images.reprojection import Reprojection
from bev_perception.results.boxes.detections import Detections
from bev_perception.sensors.frame import Frame, View
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import pitched_down

_LARGEST_PITCH_ERROR = radians(1.3)
_FULL_ERROR_HEIGHT = 1.8
"""The height in metres from which a camera gets the whole pitch error.

Lower cameras get much smaller errors, or they would teach nothing of the ground.
"""
_ERRING_SHARE = 0.45
"""The share of spells that have pitch errors."""
_SPELL = 5 * SECOND
"""The length of a spell, which is such that most clips have errors in every frame or in none."""


class Sample(NamedTuple):
    """One frame without its images. The arrays, except for the boxes, have a row for each view."""

    stamp_ns: int
    odom_from_base: Transform | None
    descriptors: Array
    """What `RigGeometry.descriptors` gives."""
    base_from_frustum: Array
    """What `RigGeometry.base_from_frustum` gives."""
    eye_heights: Array
    """The true height of each view's camera above the ground."""
    climbs: Array
    """The rise of each feature's true ray for each metre of its depth: [view, row, column]."""
    boxes: Array
    """The true boxes as BOX records, in the base frame on the ground."""


class Sampler:
    """The maker of one recording's samples. It adds pitch errors that the calibration lacks."""

    def __init__(self, config: BevDetConfig, cameras: int, seed: int) -> None:
        self._config = config
        self._seed = seed
        self._framing = Framing(config, cameras)
        self._random = np.random.default_rng(seed)

    def sample(self, frame: Frame, truth: Detections) -> tuple[Array, Sample]:
        """Return a frame's images [view, row, column, BGR], and its sample."""
        on_ground = frame.grounded()
        cameras = on_ground.present
        if self._has_pitch_errors(frame.stamp_ns):
            cameras = {camera: self._miscalibrated(view) for camera, view in cameras.items()}
        views = list(self._framing.views(cameras, allow_untrained_rig=True).values())
        images = np.stack(view_images(views, self._config))

        geometry = RigGeometry(views, self._config)
        base_from_frustum = geometry.base_from_frustum()
        climbs = [
            self._climbs(view, matrix)
            for view, matrix in zip(views, base_from_frustum, strict=True)
        ]
        sample = Sample(
            stamp_ns=frame.stamp_ns,
            odom_from_base=on_ground.odom_from_base,
            descriptors=geometry.descriptors(),
            base_from_frustum=base_from_frustum,
            eye_heights=np.array([view.source.base_from_camera[2, 3] for view in views]),
            climbs=np.array(climbs, np.float32),
            boxes=truth.seen_from("ground", frame.ground_from_base).array,
        )
        return images, sample

    def _has_pitch_errors(self, stamp_ns: int) -> bool:
        """Tell whether the spell that holds this time is one with errors."""
        spell = stamp_ns // _SPELL
        return np.random.default_rng([self._seed, spell]).random() < _ERRING_SHARE

    def _miscalibrated(self, view: View) -> View:
        """Return the view with a random error in the pitch of its pose."""
        height = view.base_from_camera[2, 3]
        scale = min(height / _FULL_ERROR_HEIGHT, 1) ** 2
        error = scale * self._random.uniform(-_LARGEST_PITCH_ERROR, _LARGEST_PITCH_ERROR)
        return replace(view, base_from_camera=pitched_down(view.base_from_camera, error))

    def _climbs(self, view: NetworkView, base_from_frustum: Array) -> Array:
        """Return one view's row of `Sample.climbs`."""
        columns, rows = self._config.feature_size
        row, column = np.indices((rows, columns))
        features = np.stack([column, row, np.ones_like(row)])
        if not isinstance(view.cut, Reprojection):
            return np.tensordot(base_from_frustum[2, :3], features, 1)
        # A stretch has changed the slopes of the rays, so the matrix does not give them.
        level_from_feature = view.cut.level_from_pixel @ input_from_feature(self._config)
        _, down, ahead = np.tensordot(level_from_feature, features, 1)
        true_slope = view.cut.stretch.true_slope(down / ahead)
        return -true_slope * ahead * view.depth_scale
