"""Results in the format that nuScenes' server and devkit score."""

import json
from collections.abc import Mapping
from dataclasses import replace
from math import cos, sin
from pathlib import Path
from typing import Any, BinaryIO

from pydantic_core import to_json

from bev_perception.bags.source import Source
from bev_perception.datasets.nuscenes.classes import CLASSES, attribute_of
from bev_perception.output_files import OutputKind, text_output
from bev_perception.results.boxes.detections import Box, Detections
from bev_perception.sensors.stamps import stamp_ns

SUBMISSION_FILE = "submission.json"
SAMPLE_TOPIC = "/nuscenes/sample"
"""The topic that marks keyframes. A message's `source` is the token of the one at its stamp."""
TIME_REFERENCE = "sensor_msgs/msg/TimeReference"
"""The message type of `SAMPLE_TOPIC`."""
MAP_FRAME = "map"

_MOST_BOXES_PER_SAMPLE = 500
_META = {
    "use_camera": True,
    "use_lidar": False,
    "use_radar": False,
    "use_map": False,
    "use_external": False,
}
_FIRST_LINE = '{"meta": ' + json.dumps(_META) + ', "results": {'


def _is_own_submission(file: BinaryIO) -> bool:
    return file.readline(1024).decode() == f"{_FIRST_LINE}\n"


_SUBMISSION = OutputKind("a submission that `eval` wrote", _is_own_submission)


class Submission:
    """One bag's part of a submission. It is empty unless `convert` made that bag."""

    def __init__(self, bag: Source) -> None:
        topics = {SAMPLE_TOPIC}.intersection(bag.topics_of_type(TIME_REFERENCE))
        self._token_at_stamp = {
            stamp_ns(message): message.source for _, message in bag.messages(topics)
        }
        self.results = dict.fromkeys(self._token_at_stamp.values(), "[]")
        """The boxes of each keyframe as JSON text, by the keyframe's token."""
        self.frame_id = MAP_FRAME if self._token_at_stamp else ""
        """The TF frame in which `add` wants its boxes, or "" if it takes none."""

    def add(self, detections: Detections) -> None:
        """Enter the boxes of a set that was paired with a keyframe's truth."""
        if not self._token_at_stamp:
            return
        nearest = min(self._token_at_stamp, key=lambda stamp: abs(stamp - detections.stamp_ns))
        token = self._token_at_stamp[nearest]
        # The format has no unknown velocity, so the network's guess stands.
        with_velocities = replace(detections, velocity_known=True)
        boxes = [box for box in with_velocities if box.label in CLASSES]
        entries = [_entry(token, box) for box in boxes[:_MOST_BOXES_PER_SAMPLE]]
        self.results[token] = to_json(entries).decode()


def write_submission(path: Path, results: Mapping[str, str]) -> None:
    """Write the `results` of any number of bags as one file, with a line for each keyframe."""
    with text_output(path, _SUBMISSION) as file:
        file.write(_FIRST_LINE)
        for index, (token, boxes) in enumerate(results.items()):
            if index > 0:
                file.write(",")
            file.write(f"\n{json.dumps(token)}: {boxes}")
        file.write("}}\n")


def _entry(token: str, box: Box) -> dict[str, Any]:
    """Return a box as nuScenes stores it, with its width first and its quaternion's w first."""
    length, width, height = box.size
    return {
        "sample_token": token,
        "translation": box.center,
        "size": [width, length, height],
        "rotation": [cos(box.yaw / 2), 0.0, 0.0, sin(box.yaw / 2)],
        "velocity": box.velocity,
        "detection_name": box.label,
        "detection_score": box.score,
        "attribute_name": attribute_of(box.label, box.moving),
    }
