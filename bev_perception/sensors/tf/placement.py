"""Where TF puts a rig's cameras, its vehicle, the ground and the frame of the results."""

from collections.abc import Sequence

from bev_perception.arrays import Transform
from bev_perception.errors import SetupError
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.tf.odometry import Odometry
from bev_perception.sensors.tf.transform_tree import (
    TransformConflictError,
    TransformError,
    TransformTree,
)
from bev_perception.sensors.tf.vehicle_frames import find_base_frame, find_odom_frame

_FOOTPRINT = "base_footprint"
"""The conventional name of the frame on the ground beneath the base."""
_LEVEL_COSINE = 0.7
"""The cosine of 45°, the most by which the output frame may be tilted against the base."""
_STEEPEST_SINE = 0.8
"""The sine of 53°, the most by which a camera may look up or down."""


class Placement:
    """Answers a rig's questions about frames from its settings, or where they are silent from TF.

    The methods take the names of TF frames, and stamps in nanoseconds.
    """

    def __init__(self, settings: RigSettings, tree: TransformTree) -> None:
        self._settings = settings
        self._tree = tree
        self.odometry = Odometry(tree)
        self.output_frame = settings.output_frame
        """The frame in which results are wanted. Empty means the base frame."""

    def base_frame(self, optical_frames: Sequence[str]) -> str:
        """Return the name of the frame of the vehicle that carries these cameras."""
        return self._settings.base_frame or find_base_frame(self._tree, optical_frames)

    def odom_frame(self, base: str) -> str:
        """Return the name of the frame in which the vehicle moves."""
        return self._settings.odom_frame or find_odom_frame(self._tree, base)

    def base_from_optical(self, base: str, optical_frame: str, stamp: int) -> Transform:
        """Return a camera's mounting. A frame whose z axis is near the vertical is refused."""
        base_from_optical = self._tree.lookup(base, optical_frame, stamp, vehicle=base)
        elevation_sine = base_from_optical[2, 2]
        if abs(elevation_sine) > _STEEPEST_SINE:
            direction = "up" if elevation_sine > 0 else "down"
            raise SetupError(
                f"the z axis of {optical_frame!r} points {direction} in {base!r}, "
                "so it is not an optical frame: "
                "give CameraInfo the frame whose z axis looks out of the lens"
            )
        return base_from_optical

    def base_height(self, base: str, stamp: int) -> float:
        """Return the metres from the ground up to the base: as set, by base_footprint, or zero."""
        if self._settings.base_height != "auto":
            return self._settings.base_height
        try:
            base_from_footprint = self._tree.lookup(base, _FOOTPRINT, stamp, vehicle=_FOOTPRINT)
        except TransformConflictError:
            raise
        except TransformError:
            return 0.0
        return -float(base_from_footprint[2, 3])

    def output(self, base: str, stamp: int) -> tuple[str, Transform] | None:
        """Return the output frame's name and output_from_base, or None if it is the base."""
        name = self.output_frame
        if name in ("", base):
            return None
        try:
            output_from_base = self._tree.lookup(name, base, stamp, vehicle=base)
        except TransformError as error:
            # The error's type is kept, since it says whether the transform may still come.
            raise type(error)(f"output_frame cannot be reached: {error}") from error
        if output_from_base[2, 2] < _LEVEL_COSINE:
            raise SetupError(
                f"output_frame {name!r} is tilted by more than 45°, and boxes have only a yaw: "
                "choose a frame whose z axis points up"
            )
        return name, output_from_base

    def is_in_the_world(self, frame_id: str, base: str) -> bool:
        """Tell whether a frame is reached through the odometry, and is not on the vehicle."""
        odom = self.odom_frame(base)
        vehicle = self._tree.lineage(base)
        if odom in vehicle:
            vehicle = vehicle[: vehicle.index(odom)]
        return set(vehicle).isdisjoint(self._tree.lineage(frame_id))

    def base_from(self, frame_id: str, stamp: int, base: str, base_stamp: int) -> Transform:
        """Return the transform from a frame at `stamp` to the base at `base_stamp`."""
        if stamp == base_stamp:
            return self._tree.lookup(base, frame_id, stamp, vehicle=base)
        odom = self.odom_frame(base)
        base_from_odom = self._tree.lookup(base, odom, base_stamp)
        odom_from_frame = self._tree.lookup(odom, frame_id, stamp, vehicle=base)
        return base_from_odom @ odom_from_frame
