"""Finds cameras that send one picture again and again while the vehicle moves.

A frozen camera and a blank one both do. At rest, a repeated picture may well be true. A dark one
still changes, so brightness plays no part.
"""

from dataclasses import dataclass
from math import dist

import numpy as np

from bev_perception.arrays import Transform
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.image import CompressedImage, Image, RawImage, SubsampledImage, stored
from bev_perception.sensors.tf.quaternion_pose import angle_between

_MOVED_METRES = 0.2
_MOVED_RADIANS = 0.03
"""The least motion that must show in a picture. Less may be the noise of odometry at rest."""
_SAMPLES = 16
"""The number of rows and of columns by which raw pictures are first compared."""


@dataclass
class _Picture:
    """A camera's latest picture, with the time and the vehicle's pose at which it was new."""

    content: RawImage | CompressedImage
    sample: bytes
    stamp_ns: int
    odom_from_base: Transform | None
    frozen: bool = False


class Pictures:
    """Compares each camera's picture with its last."""

    def __init__(self) -> None:
        self._latest: dict[int, _Picture] = {}
        self.changing = False
        """Whether any picture of the last frame was new."""
        self._ever_changed = False
        """Whether any picture has followed another. A test pattern on all cameras never does."""

    def frozen_in(self, frame: Frame) -> list[int]:
        """Take the next frame, and return the cameras whose pictures are from another place."""
        repeated = {}
        self.changing = False
        for camera, view in frame.present.items():
            content = _content(view.image)
            new = _Picture(content, _sample(content), frame.stamp_ns, frame.odom_from_base)
            last = self._latest.get(camera)
            if last and last.sample == new.sample:
                repeated[camera] = new
            else:
                self.changing |= last is not None
                self._latest[camera] = new
        self._ever_changed |= self.changing
        if not self._ever_changed:
            return []
        return [camera for camera, new in repeated.items() if self._is_frozen(camera, new, frame)]

    def _is_frozen(self, camera: int, new: _Picture, frame: Frame) -> bool:
        """Judge a picture whose sample is that of the camera's last."""
        last = self._latest[camera]
        if not last.frozen:
            if last.odom_from_base is None or last.stamp_ns < frame.odometry_since_ns:
                self._latest[camera] = new  # Motion can only be measured from here on.
                return False
            if new.odom_from_base is None or not _apart(last.odom_from_base, new.odom_from_base):
                return False
        last.frozen = _same_pixels(last.content, new.content)
        if not last.frozen:
            self._latest[camera] = new
        return last.frozen


def _content(image: Image) -> RawImage | CompressedImage:
    """Return the pixels or the file that the camera sent."""
    as_sent = stored(image)
    return as_sent.samples if isinstance(as_sent, SubsampledImage) else as_sent


def _sample(content: RawImage | CompressedImage) -> bytes:
    """Return bytes that are quick to compare, and are equal for equal pictures."""
    if isinstance(content, CompressedImage):
        return content.data
    width, height = content.size
    return content.pixels[:: height // _SAMPLES + 1, :: width // _SAMPLES + 1].tobytes()


def _same_pixels(content: RawImage | CompressedImage, other: RawImage | CompressedImage) -> bool:
    """Tell whether pictures with equal samples are equal throughout. A file is its own sample."""
    if isinstance(content, RawImage) and isinstance(other, RawImage):
        return np.array_equal(content.pixels, other.pixels)
    return True


def _apart(pose: Transform, other: Transform) -> bool:
    """Tell whether a camera must see something else from one pose than from the other."""
    if dist(pose[:3, 3], other[:3, 3]) > _MOVED_METRES:
        return True
    return angle_between(pose[:3, :3], other[:3, :3]) > _MOVED_RADIANS
