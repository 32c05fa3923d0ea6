"""The true 2D boxes that a bag holds, paired with its images."""

from collections.abc import Iterable, Iterator
from math import isfinite

from bev_perception.errors import PerceptionError
from bev_perception.recordings.pairing import nearest_stamp
from bev_perception.recordings.recording import BagRecording
from bev_perception.results.instances.instances import Instance
from bev_perception.results.instances.messages import DETECTION_2D_ARRAY, read_detection_2d_array
from bev_perception.sensors.assembly.images import CameraImage
from bev_perception.sensors.stamps import SECOND, stamp_ns
from bev_perception.sensors.topics import camera_names

_SAME_INSTANT = SECOND // 1000


class InstanceTruth:
    """The boxes on each camera's topic `detections`, which is named as in the node."""

    def __init__(self, recording: BagRecording[CameraImage], namespace: str) -> None:
        self.recording = recording
        names = camera_names([camera.image for camera in recording.cameras])
        topics = [f"/{namespace.strip('/')}/{name}/detections" for name in names]
        self._labels = [self._read(topic) for topic in topics]
        self.images = sum(map(len, self._labels))
        """The number of images that have labels."""
        if not self.images:
            raise PerceptionError(
                f"{recording.name} has no ground truth: "
                f"record {' or '.join(topics)} (Detection2DArray)"
            )

    def pair(
        self, frames: Iterable[CameraImage]
    ) -> Iterator[tuple[CameraImage, list[Instance] | None]]:
        """Yield every image, with the boxes that are stamped within 1 ms of it."""
        ordered = [sorted(labels) for labels in self._labels]
        for frame in frames:
            stamps = ordered[frame.camera]
            stamp = nearest_stamp(stamps, frame.stamp_ns) if stamps else None
            if stamp is None or abs(stamp - frame.stamp_ns) > _SAME_INSTANT:
                yield frame, None
            else:
                yield frame, self._labels[frame.camera].pop(stamp, None)

    def _read(self, topic: str) -> dict[int, list[Instance]]:
        bag = self.recording.source
        if topic not in bag.topics_of_type(DETECTION_2D_ARRAY):
            return {}
        labels = {}
        for _, message in bag.messages([topic]):
            stamp = stamp_ns(message)
            labels[stamp] = list(read_detection_2d_array(message))
            if not all(_is_sound(instance.box) for instance in labels[stamp]):
                raise PerceptionError(
                    f"{bag}: {topic} has a box with a NaN or a negative size at {stamp} ns"
                )
        return labels


def _is_sound(box: list[float]) -> bool:
    left, top, right, bottom = box
    return all(map(isfinite, box)) and left <= right and top <= bottom
