"""Results as JSON Lines, one frame a line."""

from pydantic_core import to_json

from bev_perception.bevdet.detections import Detections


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
