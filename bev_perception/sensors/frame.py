"""One image from each camera, placed in space: the input of a pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.cameras.projection import Projection, projection
from bev_perception.sensors.image import DistortedImage, Image
from bev_perception.sensors.transforms import inverse, level_pose, tilted_pose


@dataclass(frozen=True)
class View:
    image: Image
    intrinsics: Array
    base_from_camera: Transform
    """From the optical frame at this camera's exposure to the base at the frame's stamp."""
    mask: Array | None = None
    """Bytes [row, column] of the stored image, which are zero where it shows the robot itself."""

    @property
    def projection(self) -> Projection:
        lens = self.image.lens if isinstance(self.image, DistortedImage) else None
        return projection(self.image.size, self.intrinsics, lens)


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
    base_height: float = 0.0
    """Of the base frame above the ground."""
    output: tuple[str, Transform] | None = None
    """Another frame in which results are wanted, and output_from_base."""
    odom_frame_id: str = "odom"
    tilt: tuple[float, float] = (0.0, 0.0)
    """The pitch and the roll of the base against the ground beneath it, in radians."""

    @property
    def is_grounded(self) -> bool:
        return not (self.base_height or any(self.tilt))

    @property
    def ground_from_base(self) -> Transform:
        return level_pose(0, (0, 0, self.base_height)) @ tilted_pose(*self.tilt)

    @property
    def present(self) -> dict[int, View]:
        return {camera: view for camera, view in enumerate(self.views) if view}

    def without(self, camera: int) -> "Frame":
        return replace(self, views=[*self.views[:camera], None, *self.views[camera + 1 :]])

    def grounded(self) -> "Frame":
        """Return the frame with its base laid flat on the ground, where the networks expect it."""
        if self.is_grounded:
            return self
        ground_from_base = self.ground_from_base
        views = [
            view and replace(view, base_from_camera=ground_from_base @ view.base_from_camera)
            for view in self.views
        ]
        pose = (
            None if self.odom_from_base is None else self.odom_from_base @ inverse(ground_from_base)
        )
        return replace(
            self, views=views, odom_from_base=pose, base_height=0.0, tilt=(0.0, 0.0), output=None
        )
