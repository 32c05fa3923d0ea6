"""One image from each camera, placed in space: the input of a pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.image import Image
from bev_perception.sensors.poses import level_pose


@dataclass(frozen=True)
class View:
    image: Image
    intrinsics: Array
    base_from_camera: Transform
    """From the optical frame at this camera's exposure to the base at the frame's stamp."""


@dataclass(frozen=True)
class Frame:
    stamp_ns: int
    """The earliest exposure."""
    frame_id: str
    views: Sequence[View | None]
    """One for each camera of the rig, and None for a camera that gave no image."""
    odom_from_base: Transform | None
    """None if the vehicle's pose is unknown."""
    odometry_since_ns: int = 0
    """Earlier poses do not continue into this one: the odometry jumped, or had a gap."""
    base_height: float | None = None
    """Of the base frame above the ground, if known."""
    output: tuple[str, Transform] | None = None
    """Another frame in which results are wanted, and output_from_base."""
    odom_frame_id: str = "odom"

    @property
    def present(self) -> dict[int, View]:
        return {camera: view for camera, view in enumerate(self.views) if view}

    def without(self, camera: int) -> "Frame":
        return replace(self, views=[*self.views[:camera], None, *self.views[camera + 1 :]])

    def grounded(self, base_height: float) -> "Frame":
        """With the base moved down to the ground, where the networks expect it."""
        if not base_height:
            return self
        ground_from_base, base_from_ground = (
            level_pose(0, (0, 0, s * base_height)) for s in (1, -1)
        )
        views = [
            view and replace(view, base_from_camera=ground_from_base @ view.base_from_camera)
            for view in self.views
        ]
        pose = None if self.odom_from_base is None else self.odom_from_base @ base_from_ground
        return replace(self, views=views, odom_from_base=pose, base_height=0.0, output=None)
