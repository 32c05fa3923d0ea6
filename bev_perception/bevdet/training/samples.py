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
"""Lower cameras get much smaller errors, or they would teach nothing of the ground."""
_ERRING_SHARE = 0.45
_SPELL = 5 * SECOND
"""Pitch errors come in spells, so that most clips have them in every frame or in none."""


class Sample(NamedTuple):
    """The arrays, except for the boxes, have a row for each view."""

    stamp_ns: int
    odom_from_base: Transform | None
    descriptors: Array
    base_from_frustum: Array
    eye_heights: Array
    climbs: Array
    """[view, row, column]: how far each feature's true ray rises for each metre of its depth."""
    boxes: Array


class Sampler:
    """It makes the samples of one recording, with pitch errors that its calibration lacks."""

    def __init__(self, config: BevDetConfig, cameras: int, seed: int) -> None:
        self._config, self._seed = config, seed
        self._framing, self._random = Framing(config, cameras), np.random.default_rng(seed)

    def sample(self, frame: Frame, truth: Detections) -> tuple[Array, Sample]:
        """Return the images [view, row, column, BGR], and the rest."""
        config, on_ground = self._config, frame.grounded()
        cameras = on_ground.present
        spell = np.random.default_rng([self._seed, frame.stamp_ns // _SPELL])
        if spell.random() < _ERRING_SHARE:
            cameras = {camera: self._miscalibrated(view) for camera, view in cameras.items()}
        views = self._framing.views(cameras, allow_untrained_rig=True)
        images = view_images(views.values(), config)
        geometry = RigGeometry(views.values(), config)
        base_from_frustum = geometry.base_from_frustum()
        return np.stack(images), Sample(
            frame.stamp_ns,
            on_ground.odom_from_base,
            geometry.descriptors(),
            base_from_frustum,
            np.array([view.source.base_from_camera[2, 3] for view in views.values()]),
            np.array([*map(self._climbs, views.values(), base_from_frustum)], np.float32),
            truth.seen_from("ground", frame.ground_from_base).array,
        )

    def _miscalibrated(self, view: View) -> View:
        scale = min(view.base_from_camera[2, 3] / _FULL_ERROR_HEIGHT, 1) ** 2
        error = scale * self._random.uniform(-_LARGEST_PITCH_ERROR, _LARGEST_PITCH_ERROR)
        return replace(view, base_from_camera=pitched_down(view.base_from_camera, error))

    def _climbs(self, view: NetworkView, base_from_frustum: Array) -> Array:
        row, column = np.indices(self._config.feature_size[::-1])
        features = np.stack([column, row, np.ones_like(row)])
        if not isinstance(view.cut, Reprojection):
            return np.tensordot(base_from_frustum[2, :3], features, 1)
        level_from_feature = view.cut.level_from_pixel @ input_from_feature(self._config)
        _, down, ahead = np.tensordot(level_from_feature, features, 1)
        return -view.cut.stretch.true_slope(down / ahead) * ahead * view.depth_scale
