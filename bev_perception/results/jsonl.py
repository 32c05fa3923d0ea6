"""Results as JSON Lines, one frame a line."""

import re
from typing import BinaryIO

from pydantic_core import from_json, to_json

from bev_perception.instances.pipeline import Outcome
from bev_perception.output_files import OutputKind
from bev_perception.results.boxes.detections import Detections
from bev_perception.results.poses.poses import Poses

_LINE_START = re.compile(rb'{"stamp_ns":-?\d+,"frame_id":"')
_LONGEST_LINE = 1 << 24


def json_line(detections: Detections) -> str:
    boxes, count = detections.array, len(detections)
    score, center, size, yaw, velocity = (
        boxes[name].astype(float).round(6).tolist()
        for name in ("score", "center", "size", "yaw", "velocity")
    )
    rows = zip(
        boxes["label"].tolist(),
        score,
        center,
        size,
        yaw,
        velocity if detections.velocity_known else [None] * count,
        [None] * count if detections.ids is None else detections.ids.tolist(),
        strict=True,
    )
    names = detections.classes
    frame = {
        "stamp_ns": detections.stamp_ns,
        "frame_id": detections.frame_id,
        "boxes": [
            {
                "label": names[n],
                "score": s,
                "center": c,
                "size": d,
                "yaw": y,
                "velocity": v,
                "id": i,
            }
            for n, s, c, d, y, v, i in rows
        ],
    }
    return to_json(frame).decode() + "\n"


def pose_line(found: Poses) -> str:
    poses = [
        {
            "label": pose.object.name,
            "id": pose.id,
            "score": round(pose.score, 6),
            "position": [round(value, 6) for value in pose.position],
            "orientation": [round(value, 6) for value in pose.orientation],
            "symmetric": pose.object.symmetric,
        }
        for pose in found.poses
    ]
    return to_json(found._asdict() | {"poses": poses}).decode() + "\n"


def instances_line(outcome: Outcome, topic: str) -> str:
    instances = [
        {"id": id, "label": label, "score": round(score, 6), "box": [round(x, 2) for x in box]}
        | ({"attribute": told.label, "attribute_score": round(told.score, 6)} if told else {})
        for id, label, score, box, told in outcome.instances
    ]
    _, stamp_ns, frame_id, image = outcome.frame
    header = {"stamp_ns": stamp_ns, "frame_id": frame_id, "topic": topic, "size": image.size}
    return to_json(header | {"instances": instances}).decode() + "\n"


def _holds_own_results(file: BinaryIO) -> bool:
    """Ground truth and other detectors' results share the format, so every line is checked."""
    while line := file.readline(_LONGEST_LINE):
        if not _LINE_START.match(line):
            return False
        *_, (name, results) = from_json(line).items()
        if name not in ("boxes", "poses", "instances") or not isinstance(results, list):
            return False
        if not all(isinstance(each, dict) and "score" in each and "id" in each for each in results):
            return False
    return True


RESULTS = OutputKind("a file of results that bev-perception wrote", _holds_own_results)
