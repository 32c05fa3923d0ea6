"""One image from each camera of a rig, placed in space: the input of the box pipeline.

The *base* is the vehicle's own TF frame, with x forward and z up. A camera's *optical frame* has
x to the right, y down and z out of the lens. Lengths are in metres.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.cameras.projection import Projection, projection
from bev_perception.sensors.image import DistortedImage, Image
from bev_perception.sensors.transforms import inverse, level_pose, tilted_pose


@dataclass(frozen=True)
class View:
    """One camera's image, with its calibration and its pose."""

    image: Image
    intrinsics: Array
    """The 3x3 camera matrix, in pixels of the image."""
    base_from_camera: Transform
    """The pose of the optical frame at this camera's exposure, in the base at the frame's stamp."""
    mask: Array | None = None
    """Bytes [row, column] of the stored image, which are zero where it shows the robot itself."""

    @property
    def projection(self) -> Projection:
        """The mapping between rays and the pixels of the stored image, through any lens."""
        lens = self.image.lens if isinstance(self.image, DistortedImage) else None
        return projection(self.image.size, self.intrinsics, lens)


@dataclass(frozen=True)
class Frame:
    """One set of a rig's images, with their calibration and the vehicle's pose."""

    stamp_ns: int
    """The time of the earliest exposure, in nanoseconds."""
    frame_id: str
    """The name of the base in TF."""
    views: Sequence[View | None]
    """One view for each camera of the rig, with None for a camera that gave no image."""
    odom_from_base: Transform | None
    """The vehicle's pose in the odometry frame at `stamp_ns`, or None if it is unknown."""
    odometry_since_ns: int = 0
    """The time since which the odometry has had no jump and no gap.

    Earlier poses do not continue into this one.
    """
    base_height: float = 0.0
    """The height of the base above the ground."""
    output: tuple[str, Transform] | None = None
    """The name of another TF frame in which results are wanted, and output_from_base."""
    odom_frame_id: str = "odom"
    """The name of the odometry frame in TF."""
    tilt: tuple[float, float] = (0.0, 0.0)
    """The pitch and the roll of the base against the ground beneath it, in radians."""

    @property
    def is_grounded(self) -> bool:
        """Whether the base lies flat on the ground, with neither height nor tilt."""
        return not (self.base_height or any(self.tilt))

    @property
    def ground_from_base(self) -> Transform:
        """The pose of the base against the ground beneath it, from its height and its tilt."""
        return level_pose(0, (0, 0, self.base_height)) @ tilted_pose(*self.tilt)

    @property
    def present(self) -> dict[int, View]:
        """The views of the cameras that gave an image, by the camera's index."""
        return {camera: view for camera, view in enumerate(self.views) if view}

    def without(self, camera: int) -> "Frame":
        """Return the frame as if the camera with this index had given no image."""
        return replace(self, views=[*self.views[:camera], None, *self.views[camera + 1 :]])

    def grounded(self) -> "Frame":
        """Return the frame with its base laid flat on the ground, where the networks expect it.

        If the base has to move, the new frame has no `output`.
        """
        if self.is_grounded:
            return self
        ground_from_base = self.ground_from_base
        views = list(self.views)
        for camera, view in self.present.items():
            ground_from_camera = ground_from_base @ view.base_from_camera
            views[camera] = replace(view, base_from_camera=ground_from_camera)

        odom_from_ground = None
        if self.odom_from_base is not None:
            odom_from_ground = self.odom_from_base @ inverse(ground_from_base)
        return replace(
            self,
            views=views,
            odom_from_base=odom_from_ground,
            base_height=0.0,
            tilt=(0.0, 0.0),
            output=None,
        )
