"""A keyframe's annotations, as the boxes that the benchmark scores."""

from collections import defaultdict
from collections.abc import Iterator
from math import atan2
from pathlib import Path

import numpy as np

from bev_perception.datasets.nuscenes.classes import CLASS_OF_CATEGORY, CYCLES
from bev_perception.datasets.nuscenes.tables import Row, pose_of, read_table
from bev_perception.results.boxes.detections import Box
from bev_perception.sensors.transforms import inverse, moved

_RACK = "static_object.bicycle_rack"
_LONGEST_STEP_SECONDS = 1.5


class Annotations:
    def __init__(self, folder: Path, samples: dict[str, Row]) -> None:
        self._samples = samples
        self._rows = read_table(folder, "sample_annotation", lambda r: r["sample_token"] in samples)
        self._attributes, categories = (
            read_table(folder, "attribute"),
            read_table(folder, "category"),
        )
        instances = read_table(folder, "instance")
        self._of_sample: dict[str, list[tuple[str, Row]]] = defaultdict(list)
        for row in self._rows.values():
            category = categories[instances[row["instance_token"]]["category_token"]]["name"]
            self._of_sample[row["sample_token"]].append((category, row))

    def boxes(self, sample: str) -> Iterator[Box]:
        """In the map. Left out are boxes without a lidar or radar point, and cycles in racks."""
        racks = [row for category, row in self._of_sample[sample] if category == _RACK]
        for category, row in self._of_sample[sample]:
            label = CLASS_OF_CATEGORY.get(category)
            if not label or not row["num_lidar_pts"] + row["num_radar_pts"]:
                continue
            if label in CYCLES and any(_holds(rack, row["translation"]) for rack in racks):
                continue
            heading, names = pose_of(row)[:, 0], row["attribute_tokens"]
            yaw, attribute = (
                atan2(heading[1], heading[0]),
                self._attributes[names[0]]["name"] if names else "",
            )
            yield Box(
                label,
                1.0,
                row["translation"],
                _size(row),
                yaw,
                self._velocity(row),
                None,
                attribute,
            )

    def _velocity(self, row: Row) -> list[float] | None:
        """From the same object in the keyframes before and after."""
        first, last = (self._rows.get(row[side], row) for side in ("prev", "next"))
        start, end = (self._samples[each["sample_token"]]["timestamp"] for each in (first, last))
        seconds, steps = (end - start) / 1e6, (first is not row) + (last is not row)
        if not 0 < seconds <= steps * _LONGEST_STEP_SECONDS:
            return None
        return (np.subtract(last["translation"], first["translation"])[:2] / seconds).tolist()


def _size(row: Row) -> list[float]:
    width, length, height = row["size"]
    return [length, width, height]


def _holds(box: Row, point: list[float]) -> bool:
    return bool((2 * abs(moved(inverse(pose_of(box)), np.array(point))) <= _size(box)).all())
