import json

import numpy as np

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.ops.bev.decode import BOX

CLASSES = list(BevDetConfig().classes)


def read_jsonl(text):
    return [json.loads(line) for line in text.splitlines()]


def as_records(boxes):
    """JSON boxes as BOX records. An unknown velocity becomes zero."""
    rows = [
        box | {"label": CLASSES.index(box["label"]), "velocity": box["velocity"] or [0, 0]}
        for box in boxes
    ]
    return np.array([tuple(row[field] for field in BOX.names) for row in rows], BOX)
