"""Results as JSON Lines, one frame a line."""

import json
from typing import Any

from bev_perception.bevdet.detections import Detections


def json_line(detections: Detections) -> str:
    boxes = [{key: _rounded(value) for key, value in box._asdict().items()} for box in detections]
    frame = {"stamp_ns": detections.stamp_ns, "frame_id": detections.frame_id, "boxes": boxes}
    return json.dumps(frame) + "\n"


def _rounded(value: Any) -> Any:
    if isinstance(value, list):
        return [round(item, 6) for item in value]
    return round(value, 6) if isinstance(value, float) else value
