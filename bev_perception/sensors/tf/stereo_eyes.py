"""Keeps a stereo pair's baseline from being counted twice, in CameraInfo and in TF."""

import math
from contextlib import suppress

import numpy as np

from bev_perception.arrays import Transform
from bev_perception.sensors.tf.transform_tree import TransformError, TransformTree

_TOLERANCE = 0.1
"""The share of a baseline by which TF and CameraInfo may disagree about an eye's place."""
_PARALLEL_COSINE = 0.99
"""The cosine of 8°, the most by which the axes of two eyes differ."""


class StereoEyes:
    """Tells whose frame a second eye has.

    CameraInfo prescribes that of the first eye, but some drivers, such as ZED's, give the second
    its own frame and still put its offset in P.
    """

    def __init__(self, tree: TransformTree) -> None:
        self._tree = tree
        self._verdicts: dict[str, tuple[object, bool]] = {}
        """For each frame, what it was judged by, and whether it is the second eye's own."""

    def optical_from_image(self, frame: str, stated: Transform, stamp: int) -> Transform:
        """Return the pose that CameraInfo states, without an offset that TF already holds."""
        offset = stated[:3, 3].tolist()
        if not any(offset) or not self._is_own_frame(frame, offset, stamp):
            return stated
        rotation = stated.copy()
        rotation[:3, 3] = 0
        return rotation

    def _is_own_frame(self, frame: str, offset: list[float], stamp: int) -> bool:
        """Tell whether TF has an eye one baseline before the frame, and none one after it."""
        evidence = offset, len(self._tree.frames)
        judged_by, is_own = self._verdicts.get(frame, (None, False))
        if judged_by != evidence:
            places = self._parallel_places(frame, stamp)
            tolerance = _TOLERANCE * math.hypot(*offset)
            before = any(math.dist(place, np.negative(offset)) < tolerance for place in places)
            after = any(math.dist(place, offset) < tolerance for place in places)
            is_own = before and not after
            self._verdicts[frame] = evidence, is_own
        return is_own

    def _parallel_places(self, frame: str, stamp: int) -> list[list[float]]:
        """Return the origin in this frame of every frame that has about the same axes."""
        places = []
        for other in self._tree.frames:
            with suppress(TransformError):
                frame_from_other = self._tree.lookup(frame, other, stamp, vehicle=frame)
                if (frame_from_other.diagonal() > _PARALLEL_COSINE).all():
                    places.append(frame_from_other[:3, 3].tolist())
        return places
