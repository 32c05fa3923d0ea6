"""The poses of one frame, estimated or true."""

from collections.abc import Sequence
from typing import NamedTuple

from scipy.spatial.transform import Rotation

from bev_perception.arrays import Array, Transform
from bev_perception.results.poses.objects import RigidObject
from bev_perception.sensors.transforms import moved


class Pose(NamedTuple):
    """The position and orientation of one rigid object."""

    object: RigidObject
    score: float
    frame_from_object: Transform
    number: int = 0
    """The number that tells like objects apart. It stays with each from frame to frame."""

    @property
    def id(self) -> str:
        """The object's name and number, such as "can_0"."""
        return f"{self.object.name}_{self.number}"

    @property
    def position(self) -> list[float]:
        """The x, y and z of the object's origin, in metres."""
        return self.frame_from_object[:3, 3].tolist()

    @property
    def orientation(self) -> list[float]:
        """The rotation as a quaternion's x, y, z and w, where w is not negative."""
        rotation = Rotation.from_matrix(self.frame_from_object[:3, :3])
        return rotation.as_quat(canonical=True).tolist()

    @property
    def box_centre(self) -> Array:
        """The middle of the object's bounding box, in the pose's TF frame."""
        return moved(self.frame_from_object, self.object.box_centre)

    def seen_from(self, new_from_old: Transform) -> "Pose":
        """Return the same pose in another TF frame."""
        return self._replace(frame_from_object=new_from_old @ self.frame_from_object)


class Poses(NamedTuple):
    """The poses of one frame, and the TF frame that they are in."""

    stamp_ns: int
    frame_id: str
    poses: Sequence[Pose]
    """The poses, by falling score."""
