"""The poses of one frame, estimated or true."""

from collections.abc import Sequence
from typing import NamedTuple

from scipy.spatial.transform import Rotation

from bev_perception.arrays import Array, Transform
from bev_perception.results.poses.objects import RigidObject
from bev_perception.sensors.transforms import moved


class Pose(NamedTuple):
    object: RigidObject
    score: float
    frame_from_object: Transform
    number: int = 0
    """Tells objects of one kind apart, and stays with each from frame to frame."""

    @property
    def id(self) -> str:
        return f"{self.object.name}_{self.number}"

    @property
    def position(self) -> list[float]:
        return self.frame_from_object[:3, 3].tolist()

    @property
    def orientation(self) -> list[float]:
        """x, y, z and w."""
        return Rotation.from_matrix(self.frame_from_object[:3, :3]).as_quat(True).tolist()

    @property
    def box_centre(self) -> Array:
        return moved(self.frame_from_object, self.object.box_centre)

    def seen_from(self, new_from_old: Transform) -> "Pose":
        return self._replace(frame_from_object=new_from_old @ self.frame_from_object)


class Poses(NamedTuple):
    stamp_ns: int
    frame_id: str
    poses: Sequence[Pose]
    """By falling score."""
