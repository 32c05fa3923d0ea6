"""A bag's cameras as a rig, and its frames."""

from collections.abc import Iterator

from bev_perception.bags.source import Source
from bev_perception.errors import PerceptionError
from bev_perception.recordings.cameras import find_cameras
from bev_perception.recordings.faults import final_problems
from bev_perception.recordings.feeding import read_frames
from bev_perception.sensors.assembly.rig import RigAssembler
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.topics import CameraTopics


class RigRecording:
    """Iterate once for the bag's frames, and enter what becomes of each in the rig's ledger."""

    def __init__(
        self, bag: Source, settings: RigSettings, cameras: list[CameraTopics] | None = None
    ) -> None:
        self._bag = bag
        self.cameras = cameras or find_cameras(bag, settings)
        self.rig = RigAssembler(self.cameras, settings)
        self.expected = min(bag.count(camera.image) for camera in self.cameras)

    def __iter__(self) -> Iterator[Frame]:
        return read_frames(self._bag, self.rig)

    def first_whole(self) -> Frame:
        """Return the first frame that has every camera, or raise the reasons why there is none."""
        for frame in self:
            if all(frame.views):
                return frame
            self.rig.ledger.publish_set(list(frame.present))
        problems = final_problems(self._bag, self.rig.ledger)
        raise PerceptionError(
            "\n  ".join([f"{self._bag} has no set with every camera:", *problems])
        )
