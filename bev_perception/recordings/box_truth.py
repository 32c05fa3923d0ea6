"""A bag's ground truth, paired with its frames."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import dist
from typing import NamedTuple

import numpy as np

from bev_perception.bags.reader import Bag
from bev_perception.errors import PerceptionError
from bev_perception.messages.kinds import DETECTION_ARRAY, TRUTH_NAMESPACE
from bev_perception.recordings.pairing import with_nearest
from bev_perception.recordings.rig import RigRecording
from bev_perception.results.boxes import messages as box_messages
from bev_perception.results.boxes.detections import Box, Detections
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.stamps import stamp_ns
from bev_perception.sensors.tf.transform_tree import TransformError


class _Labels(NamedTuple):
    frame_id: str
    boxes: list[Box]


class BoxTruth:
    """Read from `detections` (class names) and `objects` (velocities), or from either alone."""

    def __init__(self, bag: Bag, classes: Sequence[str], namespace: str = TRUTH_NAMESPACE) -> None:
        self._classes, self._labels = classes, _read(bag, "/" + namespace.strip("/"))
        names = Counter(box.label for labels in self._labels.values() for box in labels.boxes)
        self.instants = len(self._labels)
        self.names_attributes = any(
            b.attribute for each in self._labels.values() for b in each.boxes
        )
        self.other_classes = sorted(names.keys() - set(classes))
        if names and len(self.other_classes) == len(names):
            raise PerceptionError(
                f"{bag.path} labels only {', '.join(names)}, "
                f"and the model knows {', '.join(classes)}"
            )

    def paired(self, frames: RigRecording) -> Iterator[tuple[Frame, Detections | None]]:
        """Every frame, with the labels within 50 ms of it, moved to its place and time."""
        for frame, stamp in with_nearest(frames, self._labels):
            yield frame, None if stamp is None else self._take(stamp, frame, frames)

    def _take(self, stamp: int, frame: Frame, frames: RigRecording) -> Detections | None:
        source, placement = self._labels[stamp].frame_id, frames.rig.placement
        try:
            base_from_labels = placement.base_from(source, stamp, frame.frame_id, frame.stamp_ns)
        except TransformError:
            return None
        labels = Detections.of(stamp, source, self._classes, self._labels.pop(stamp).boxes)
        return labels.seen_from(frame.frame_id, base_from_labels, frame.stamp_ns - stamp)


def _read(bag: Bag, namespace: str) -> dict[int, _Labels]:
    labels: dict[int, _Labels] = {}
    for name, kind, read in (
        ("detections", DETECTION_ARRAY, box_messages.read_detection_array),
        ("objects", box_messages.DETECTED_OBJECTS, box_messages.read_detected_objects),
    ):
        for topic, message in bag.messages({f"{namespace}/{name}"} & {*bag.topics_of_type(kind)}):
            try:
                boxes, stamp = list(read(message)), stamp_ns(message)
            except AttributeError as error:
                raise PerceptionError(f"{bag}: {topic} is of an older {kind}: {error}") from error
            if any(
                not np.isfinite([*b.center, *b.size, b.yaw]).all() or min(b.size) <= 0
                for b in boxes
            ):
                raise PerceptionError(
                    f"{bag.path}: {topic} has a box with a NaN or no size at {stamp} ns"
                )
            if name == "objects" and stamp in labels:
                named = labels[stamp].boxes
                pairs = list(zip(boxes, named, strict=False))
                if len(boxes) != len(named) or any(
                    dist(a.center, b.center) > 0.01 for a, b in pairs
                ):
                    raise PerceptionError(
                        f"{bag.path}: the two topics of {namespace} differ at {stamp} ns: "
                        "they must hold the same boxes in the same order"
                    )
                boxes = [twin._replace(velocity=box.velocity) for box, twin in pairs]
            labels[stamp] = _Labels(message.header.frame_id.lstrip("/"), boxes)
    if not labels:
        raise PerceptionError(
            f"{bag.path} has no ground truth: record {namespace}/objects (DetectedObjects), "
            f"{namespace}/detections (Detection3DArray) or both"
        )
    return labels
