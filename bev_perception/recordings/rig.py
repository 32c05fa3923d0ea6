"""The recording of a camera rig."""

from typing import Any

from bev_perception.bags.source import Source
from bev_perception.errors import PerceptionError
from bev_perception.messages.kinds import ODOMETRY
from bev_perception.recordings.cameras import find_cameras, find_topic
from bev_perception.recordings.faults import final_problems
from bev_perception.recordings.motion import find_odometry_topic
from bev_perception.recordings.recording import BagRecording
from bev_perception.sensors.assembly.rig import RigAssembler
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.topics import sibling_info_topic


class RigRecording(BagRecording[Frame]):
    """Frames that hold an image of each camera, placed by TF."""

    assembler: RigAssembler

    def __init__(self, source: Source, settings: RigSettings) -> None:
        cameras = settings.with_rectification(find_cameras(source, settings))
        super().__init__(source, RigAssembler(cameras, settings))
        if settings.odom_topic:
            recorded = source.topics_of_type(ODOMETRY)
            self.assembler.odom_topic = find_topic(source, recorded, settings.odom_topic)
        else:
            self.assembler.odom_topic = find_odometry_topic(source, cameras)

    def first_whole(self) -> Frame:
        """Return the first frame that has every camera, or raise the reasons why there is none."""
        for frame in self:
            if all(frame.views):
                return frame
            self.ledger.publish_set(frame.present)
        problems = final_problems(self.name, self.ledger)
        raise PerceptionError(
            "\n  ".join([f"{self.name} has no set with every camera:", *problems])
        )

    def parameters(self) -> dict[str, Any]:
        parameters = super().parameters()
        if any(camera.info != sibling_info_topic(camera.image) for camera in self.cameras):
            parameters["info_topics"] = [camera.info for camera in self.cameras]
        if any(camera.stated_rectified is not None for camera in self.cameras):
            parameters["rectified"] = [camera.rectified for camera in self.cameras]
        if self.assembler.odom_topic:
            parameters["odom_topic"] = self.assembler.odom_topic
        return parameters
