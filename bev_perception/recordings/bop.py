"""A BOP folder as a recording, and its ground truth."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from bev_perception.datasets.bop import RATE, image_ids, read_image, true_poses
from bev_perception.recordings.recording import Recording
from bev_perception.recordings.rgbd import LabelledFrame, decode_pngs
from bev_perception.results.poses.objects import RigidObject
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.topics import CameraTopics, Content


class BopRecording(Recording[RgbdFrame]):
    """Every image of some scenes, in the order of their ids."""

    def __init__(self, path: Path, scenes: list[Path]) -> None:
        self.images = [(scene, image) for scene in scenes for image in image_ids(scene)]
        self.name = str(path)
        self.cameras = [CameraTopics("rgb", ""), CameraTopics("depth", "", Content.DEPTH)]
        self.ledger = Ledger(len(self.cameras))
        self.expected_frames = len(self.images)
        self.rate = RATE

    def __iter__(self) -> Iterator[RgbdFrame]:
        for scene, image in self.images:
            self.ledger.receive_set()
            yield read_image(scene, image)

    def decode_ahead(self, pairs: Iterable[LabelledFrame]) -> Iterator[LabelledFrame]:
        return decode_pngs(pairs)


class BopTruth:
    """The true poses of some objects in a BOP folder."""

    def __init__(self, recording: BopRecording, objects: Mapping[int, RigidObject]) -> None:
        self.recording = recording
        self._objects = objects

    def pair(self, frames: Iterable[RgbdFrame]) -> Iterator[tuple[RgbdFrame, list[Pose] | None]]:
        for frame, (scene, image) in zip(frames, self.recording.images, strict=True):
            yield frame, true_poses(scene, image, self._objects)
