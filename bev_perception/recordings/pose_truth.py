"""The true poses that a bag holds, paired with its frames."""

from collections.abc import Iterable, Iterator, Mapping

from bev_perception.errors import PerceptionError
from bev_perception.messages.kinds import DETECTION_ARRAY
from bev_perception.recordings.pairing import with_nearest
from bev_perception.recordings.recording import BagRecording
from bev_perception.results.poses.messages import read_pose_array
from bev_perception.results.poses.objects import RigidObject
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.stamps import frame_of, stamp_ns
from bev_perception.sensors.tf.transform_tree import TransformError, TransformTree


class PoseTruth:
    """The poses on the topic `detections`, whose classes are the objects' names or ids."""

    def __init__(
        self,
        recording: BagRecording[RgbdFrame],
        objects: Mapping[int, RigidObject],
        namespace: str,
    ) -> None:
        self.recording = recording
        bag = recording.source
        topic = f"/{namespace.strip('/')}/detections"
        if topic not in bag.topics_of_type(DETECTION_ARRAY):
            raise PerceptionError(f"{bag} has no ground truth: record {topic} (Detection3DArray)")
        by_class = {str(number): rigid for number, rigid in objects.items()}
        by_class |= {rigid.name: rigid for rigid in objects.values()}
        self._labels: dict[int, tuple[str, list[Pose]]] = {}
        for _, message in bag.messages([topic]):
            poses = list(read_pose_array(message, by_class))
            self._labels[stamp_ns(message)] = frame_of(message), poses
        # The poses may be in another frame than the camera's, so the recording must read TF.
        self._tree = recording.assembler.tree or TransformTree()
        recording.assembler.tree = self._tree

    def pair(self, frames: Iterable[RgbdFrame]) -> Iterator[tuple[RgbdFrame, list[Pose] | None]]:
        """Yield every frame, with the poses within 50 ms of it, as its camera sees them."""
        for frame, stamp in with_nearest(frames, self._labels):
            yield frame, None if stamp is None else self._seen_from(frame, stamp)

    def _seen_from(self, frame: RgbdFrame, stamp: int) -> list[Pose] | None:
        labels_frame, poses = self._labels[stamp]
        try:
            frame_from_labels = self._tree.lookup(
                frame.frame_id, labels_frame or frame.frame_id, frame.stamp_ns
            )
        except TransformError as error:
            self.recording.ledger.note("Ground truth unused", error)
            return None
        return [pose.seen_from(frame_from_labels) for pose in poses]
