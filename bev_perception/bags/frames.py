"""A bag's cameras as a rig, and its frames."""

from collections.abc import Iterator

from bev_perception.bags.cameras import find_cameras
from bev_perception.bags.feeding import fed
from bev_perception.bags.source import Source
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.rig import Rig
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.topics import CameraTopics


class BagFrames:
    """Iterate once for the bag's frames, and enter what becomes of each in the rig's ledger."""

    def __init__(
        self, bag: Source, settings: RigSettings, cameras: list[CameraTopics] | None = None
    ) -> None:
        self._bag = bag
        self.cameras = cameras or find_cameras(bag, settings)
        self.rig = Rig(self.cameras, settings)
        self.expected = min(bag.count(camera.image) for camera in self.cameras)

    def __iter__(self) -> Iterator[Frame]:
        return fed(self._bag, self.rig)
