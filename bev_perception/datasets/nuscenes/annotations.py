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

_RACK_CATEGORY = "static_object.bicycle_rack"
_LONGEST_STEP_SECONDS = 1.5
"""The longest mean time between an object's annotations that still gives a velocity."""
_MICROSECONDS_PER_SECOND = 1e6


class Annotations:
    """The annotations of some samples, which is what nuScenes calls its keyframes."""

    def __init__(self, folder: Path, samples: dict[str, Row]) -> None:
        self._samples = samples
        self._annotations = read_table(
            folder, "sample_annotation", keep=lambda row: row["sample_token"] in samples
        )
        self._attributes = read_table(folder, "attribute")
        categories = read_table(folder, "category")
        instances = read_table(folder, "instance")

        self._of_sample: dict[str, list[tuple[str, Row]]] = defaultdict(list)
        """Each sample's annotations, with the names of their categories."""
        for annotation in self._annotations.values():
            instance = instances[annotation["instance_token"]]
            category = categories[instance["category_token"]]["name"]
            self._of_sample[annotation["sample_token"]].append((category, annotation))

    def boxes(self, sample_token: str) -> Iterator[Box]:
        """Yield a sample's boxes of the benchmark's classes, in the map frame.

        Boxes without a lidar or radar point are left out, and so are cycles in racks.
        """
        annotations = self._of_sample[sample_token]
        racks = [annotation for category, annotation in annotations if category == _RACK_CATEGORY]
        for category, annotation in annotations:
            label = CLASS_OF_CATEGORY.get(category)
            if label is None:
                continue
            if annotation["num_lidar_pts"] + annotation["num_radar_pts"] == 0:
                continue
            centre = annotation["translation"]
            if label in CYCLES and any(_contains(rack, centre) for rack in racks):
                continue
            yield Box(
                label=label,
                score=1.0,
                center=centre,
                size=_size(annotation),
                yaw=_yaw(annotation),
                velocity=self._velocity(annotation),
                attribute=self._attribute(annotation),
            )

    def _attribute(self, annotation: Row) -> str:
        """Return the name of an annotation's first attribute, or "" if it has none."""
        tokens = annotation["attribute_tokens"]
        return self._attributes[tokens[0]]["name"] if tokens else ""

    def _velocity(self, annotation: Row) -> list[float] | None:
        """Return the velocity from the same object in the keyframes before and after, if any."""
        # An annotation stands in for a neighbour that it lacks.
        first = self._annotations.get(annotation["prev"], annotation)
        last = self._annotations.get(annotation["next"], annotation)
        neighbours = [row for row in (first, last) if row is not annotation]

        start = self._samples[first["sample_token"]]["timestamp"]
        end = self._samples[last["sample_token"]]["timestamp"]
        seconds = (end - start) / _MICROSECONDS_PER_SECOND
        if not 0 < seconds <= len(neighbours) * _LONGEST_STEP_SECONDS:
            return None
        displacement = np.subtract(last["translation"], first["translation"])
        return (displacement[:2] / seconds).tolist()


def _size(annotation: Row) -> list[float]:
    """Return the length, width and height, of which nuScenes stores the width first."""
    width, length, height = annotation["size"]
    return [length, width, height]


def _yaw(annotation: Row) -> float:
    forward = pose_of(annotation)[:, 0]
    return atan2(forward[1], forward[0])


def _contains(annotation: Row, point: list[float]) -> bool:
    """Tell whether a point of the map lies in an annotation's box."""
    box_from_map = inverse(pose_of(annotation))
    point_in_box = moved(box_from_map, np.array(point))
    return bool((2 * abs(point_in_box) <= _size(annotation)).all())
