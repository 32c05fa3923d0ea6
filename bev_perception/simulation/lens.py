"""Lens distortion, as a warp of a pinhole picture that covers all that the lens sees."""

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.simulation.settings import DriveSettings


class Lens:
    """`size` and `intrinsics` are those of the pinhole picture."""

    def __init__(self, settings: DriveSettings) -> None:
        self.size, self.intrinsics = (settings.width, settings.height), settings.intrinsics
        self._sources: Array | None = None
        if settings.distortion:
            k, centre = settings.intrinsics, settings.intrinsics[:2, 2]
            offsets = np.stack(np.meshgrid(*map(np.arange, self.size)), axis=-1) - centre
            k1, k2, *_ = settings.distortion_coefficients
            true_radii = np.linspace(1e-9, 8, 20_000)
            scales = 1 + k1 * true_radii**2 + k2 * true_radii**4
            radii = np.linalg.norm(offsets, axis=-1, keepdims=True) / k[0, 0]
            offsets = offsets / np.interp(radii, true_radii * scales, scales)
            reach = np.ceil(abs(offsets).max(axis=(0, 1)))
            self.size, self.intrinsics[:2, 2] = (
                (int(2 * reach[0] + 1), int(2 * reach[1] + 1)),
                reach,
            )
            self._sources = (offsets + reach).astype(np.float32)

    def distorted(self, pinhole: Array) -> Array:
        if self._sources is None:
            return pinhole
        return cv2.remap(pinhole, self._sources[..., 0], self._sources[..., 1], cv2.INTER_LINEAR)
