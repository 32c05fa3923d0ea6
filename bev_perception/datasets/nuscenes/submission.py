"""Results in the format that nuScenes' server and devkit score."""

import json
from collections.abc import Mapping
from dataclasses import replace
from math import cos, sin
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from bev_perception.bags.source import Source
from bev_perception.datasets.nuscenes.classes import CLASSES, attribute_of
from bev_perception.output_files import OutputKind, text_output
from bev_perception.results.boxes.detections import Box, Detections
from bev_perception.sensors.stamps import stamp_ns

SUBMISSION_FILE = "submission.json"
SAMPLE_TOPIC, TIME_REFERENCE = "/nuscenes/sample", "sensor_msgs/msg/TimeReference"
"""Its `source` is the token of the keyframe at its stamp."""
MAP_FRAME = "map"
_MOST_BOXES = 500
_META = {f"use_{s}": s == "camera" for s in ("camera", "lidar", "radar", "map", "external")}
_START = f'{{"meta": {json.dumps(_META)}, "results": {{'
_SUBMISSION = OutputKind(
    "a submission that `eval` wrote", lambda file: file.readline(1024).decode() == f"{_START}\n"
)


class Submission:
    """The part of one bag. It is empty unless `convert` made that bag."""

    def __init__(self, bag: Source) -> None:
        topics = {SAMPLE_TOPIC} & {*bag.topics_of_type(TIME_REFERENCE)}
        self._tokens = {stamp_ns(message): message.source for _, message in bag.messages(topics)}
        self.results = dict.fromkeys(self._tokens.values(), "[]")
        self.frame_id = MAP_FRAME if self._tokens else ""
        """In which `add` wants its boxes."""

    def add(self, detections: Detections) -> None:
        """Those of a set that was paired with a keyframe's truth."""
        if self._tokens:
            token = self._tokens[min(self._tokens, key=lambda t: abs(t - detections.stamp_ns))]
            # The format has no unknown velocity, so the network's guess stands.
            boxes = [b for b in replace(detections, velocity_known=True) if b.label in CLASSES]
            self.results[token] = to_json([_entry(token, b) for b in boxes[:_MOST_BOXES]]).decode()


def write_submission(path: Path, results: Mapping[str, str]) -> None:
    with text_output(path, _SUBMISSION) as file:
        file.write(_START)
        for index, (token, boxes) in enumerate(results.items()):
            file.write(f"{',' * bool(index)}\n{json.dumps(token)}: {boxes}")
        file.write("}}\n")


def _entry(token: str, box: Box) -> dict[str, Any]:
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
