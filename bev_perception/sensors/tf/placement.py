"""Where TF puts a rig's cameras, its vehicle, the ground and the frame of the results."""

from collections.abc import Sequence

from bev_perception.arrays import Transform
from bev_perception.errors import SetupError
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.tf.odometry import Odometry
from bev_perception.sensors.tf.transform_tree import TransformError, TransformTree
from bev_perception.sensors.tf.vehicle_frames import find_base_frame, find_odom_frame

_FOOTPRINT = "base_footprint"
_LEVEL = 0.7
"""The cosine of 45°."""


class Placement:
    def __init__(self, settings: RigSettings, tree: TransformTree) -> None:
        self._settings, self._tree = settings, tree
        self.odometry = Odometry(self._tree)
        self.output_frame = settings.output_frame
        """The frame in which results are wanted. Empty means the base frame."""

    def base_frame(self, optical_frames: Sequence[str]) -> str:
        return self._settings.base_frame or find_base_frame(self._tree, optical_frames)

    def odom_frame(self, base: str) -> str:
        return self._settings.odom_frame or find_odom_frame(self._tree, base)

    def base_from_optical(self, base: str, optical_frame: str, stamp: int) -> Transform:
        mount = self._tree.lookup(base, optical_frame, stamp, vehicle=base)
        if abs(mount[2, 2]) > 0.8:
            raise SetupError(
                f"the z axis of {optical_frame!r} points {'up' if mount[2, 2] > 0 else 'down'} in "
                f"{base!r}, so it is not an optical frame: "
                "give CameraInfo the frame whose z axis looks out of the lens"
            )
        return mount

    def base_height(self, base: str, stamp: int) -> float:
        if self._settings.base_height != "auto":
            return self._settings.base_height
        try:
            return -float(self._tree.lookup(base, _FOOTPRINT, stamp, vehicle=_FOOTPRINT)[2, 3])
        except TransformError:
            return 0.0

    def output(self, base: str, stamp: int) -> tuple[str, Transform] | None:
        name = self.output_frame
        if name in ("", base):
            return None
        try:
            output_from_base = self._tree.lookup(name, base, stamp, vehicle=base)
        except TransformError as error:
            raise type(error)(f"output_frame cannot be reached: {error}") from error
        if output_from_base[2, 2] < _LEVEL:
            raise SetupError(
                f"output_frame {name!r} is tilted by more than 45°, and boxes have only a yaw: "
                "choose a frame whose z axis points up"
            )
        return name, output_from_base

    def base_from(self, frame_id: str, stamp: int, base: str, base_stamp: int) -> Transform:
        """From a frame at one time to the base at another."""
        if stamp == base_stamp:
            return self._tree.lookup(base, frame_id, stamp, vehicle=base)
        odom = self.odom_frame(base)
        base_from_odom = self._tree.lookup(base, odom, base_stamp)
        return base_from_odom @ self._tree.lookup(odom, frame_id, stamp, vehicle=base)
