"""The true boxes that a bag holds, paired with its frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import dist
from typing import Any, NamedTuple

import numpy as np

from bev_perception.bags.source import Source
from bev_perception.errors import PerceptionError
from bev_perception.messages.kinds import DETECTION_ARRAY, TRUTH_NAMESPACE
from bev_perception.recordings.pairing import with_nearest
from bev_perception.recordings.rig import RigRecording
from bev_perception.results.boxes.detections import Box, Detections
from bev_perception.results.boxes.messages import (
    DETECTED_OBJECTS,
    read_detected_objects,
    read_detection_array,
)
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.stamps import frame_of, stamp_ns
from bev_perception.sensors.tf.transform_tree import TransformError

_SAME_PLACE = 0.01
"""The metres by which the two topics may differ on a box's centre."""


class _Labels(NamedTuple):
    frame_id: str
    boxes: list[Box]


class BoxTruth:
    """The boxes on `detections`, which has class names, and on `objects`, which has velocities.

    Either topic will also do alone.
    """

    def __init__(
        self, recording: RigRecording, classes: Sequence[str], namespace: str = TRUTH_NAMESPACE
    ) -> None:
        self.recording = recording
        self._classes = classes
        self._labels = _read_labels(recording.source, "/" + namespace.strip("/"))
        boxes = [box for labels in self._labels.values() for box in labels.boxes]
        names = list(dict.fromkeys(box.label for box in boxes))
        self.instants = len(self._labels)
        """The number of stamps that have labels."""
        self.names_attributes = any(box.attribute for box in boxes)
        self.other_classes = sorted(set(names) - set(classes))
        """The labelled classes that are left out."""
        if names and len(self.other_classes) == len(names):
            raise PerceptionError(
                f"{recording.name} labels only {', '.join(names)}, "
                f"and the model knows {', '.join(classes)}"
            )

    def pair(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Detections | None]]:
        """Yield every frame, with the boxes within 50 ms of it, moved to its base and time."""
        for frame, stamp in with_nearest(frames, self._labels):
            yield frame, None if stamp is None else self._take(stamp, frame)

    def _take(self, stamp: int, frame: Frame) -> Detections | None:
        labels_frame, boxes = self._labels.pop(stamp)
        placement = self.recording.assembler.placement
        try:
            base_from_labels = placement.base_from(
                labels_frame, stamp, frame.frame_id, frame.stamp_ns
            )
        except TransformError:
            return None
        labels = Detections.of(stamp, labels_frame, self._classes, boxes)
        return labels.seen_from(frame.frame_id, base_from_labels, frame.stamp_ns - stamp)


def _read_labels(bag: Source, namespace: str) -> dict[int, _Labels]:
    """Return the labels by their stamps."""
    named = _read_topic(bag, f"{namespace}/detections", DETECTION_ARRAY, read_detection_array)
    moving = _read_topic(bag, f"{namespace}/objects", DETECTED_OBJECTS, read_detected_objects)
    for stamp in sorted(named.keys() & moving.keys()):
        frame_id, moving_boxes = moving[stamp]
        named_boxes = named[stamp].boxes
        pairs = list(zip(named_boxes, moving_boxes, strict=False))
        apart = any(dist(box.center, twin.center) > _SAME_PLACE for box, twin in pairs)
        if apart or len(named_boxes) != len(moving_boxes):
            raise PerceptionError(
                f"{bag}: the two topics of {namespace} differ at {stamp} ns: "
                "they must hold the same boxes in the same order"
            )
        joined = [box._replace(velocity=twin.velocity) for box, twin in pairs]
        moving[stamp] = _Labels(frame_id, joined)
    if not (named or moving):
        raise PerceptionError(
            f"{bag} has no ground truth: record {namespace}/objects (DetectedObjects), "
            f"{namespace}/detections (Detection3DArray) or both"
        )
    return named | moving


def _read_topic(
    bag: Source, topic: str, message_type: str, read_boxes: Callable[[Any], Iterator[Box]]
) -> dict[int, _Labels]:
    if topic not in bag.topics_of_type(message_type):
        return {}
    labels = {}
    for _, message in bag.messages([topic]):
        try:
            boxes = list(read_boxes(message))
        except AttributeError as error:
            raise PerceptionError(
                f"{bag}: {topic} is of an older {message_type}: {error}"
            ) from error
        stamp = stamp_ns(message)
        if not all(map(_is_sound, boxes)):
            raise PerceptionError(f"{bag}: {topic} has a box with a NaN or no size at {stamp} ns")
        labels[stamp] = _Labels(frame_of(message), boxes)
    return labels


def _is_sound(box: Box) -> bool:
    return bool(np.isfinite([*box.center, *box.size, box.yaw]).all()) and min(box.size) > 0
