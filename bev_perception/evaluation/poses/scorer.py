"""Scores the poses that a model finds in bags and BOP folders."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from bev_perception.arrays import Array
from bev_perception.datasets.bop import find_meshes, find_scenes
from bev_perception.errors import PerceptionError
from bev_perception.evaluation.poses.report import pose_report
from bev_perception.evaluation.poses.scores import WORSE, PoseScores
from bev_perception.recordings.bop import BopRecording, BopTruth
from bev_perception.recordings.pose_truth import PoseTruth
from bev_perception.recordings.recording import BagRecording, Recording
from bev_perception.results.poses.objects import RigidObject
from bev_perception.results.poses.outputs import PoseResult
from bev_perception.results.poses.poses import Pose
from bev_perception.seam.scorer import Report, Scorecard, Scorer, Tally

_MOST_POINTS = 4000
ModelPoints = Mapping[str, Array]
"""Points on each object, by its name."""


class PoseScorer(Scorer[PoseResult]):
    """The scorer that keeps each recording's poses, and measures all errors on the same points."""

    worse = WORSE

    def __init__(
        self, objects: Mapping[int, RigidObject], read_surfaces: Callable[[], ModelPoints]
    ) -> None:
        """`read_surfaces` gives the model's own points, for inputs that have no meshes."""
        self._objects = objects
        self._by_name = {rigid.name: rigid for rigid in objects.values()}
        self._read_surfaces = read_surfaces

    def prepare_report(self, paths: Sequence[Path]) -> None:
        """Prefer the vertices of a data set's own meshes, which published figures use."""
        for path in paths:
            scenes = find_scenes(path)
            folder = find_meshes(scenes[0]) if scenes else None
            if folder:
                self._points = self._read_vertices(folder)
                return
        self._points = self._read_surfaces()

    def truth(self, recording: Recording[Any], namespace: str) -> BopTruth | PoseTruth:
        if isinstance(recording, BopRecording):
            return BopTruth(recording, self._objects)
        assert isinstance(recording, BagRecording)
        return PoseTruth(recording, self._objects, namespace)

    def tally(
        self, truth: BopTruth | PoseTruth, results: Iterable[tuple[PoseResult, list[Pose] | None]]
    ) -> Tally:
        frames = []
        for result, labels in results:
            true_rows = None if labels is None else _as_rows(labels)
            frames.append((_as_rows(result.poses.poses), true_rows))
        if not any(true_rows for _, true_rows in frames):
            raise PerceptionError(
                f"no frame of {truth.recording.name} has a true pose of the model's objects"
            )
        return Tally({"frames": frames})

    def report(self, cards: Sequence[Scorecard], folder: Path) -> Report:
        scores = PoseScores(self._points)
        for card in cards:
            scores.frames_lost += card.lost_frames
            for found_rows, true_rows in card.tally.facts["frames"]:
                labels = None if true_rows is None else self._as_poses(true_rows)
                scores.add(self._as_poses(found_rows), labels)
        return pose_report(scores)

    def _as_poses(self, rows: list[Any]) -> list[Pose]:
        return [Pose(self._by_name[name], score, np.array(matrix)) for name, score, matrix in rows]

    def _read_vertices(self, folder: Path) -> ModelPoints:
        from bev_perception.results.poses.meshes import MILLIMETRE, read_meshes

        points = {}
        for name, mesh in read_meshes(folder, self._objects, MILLIMETRE).items():
            vertices = np.array(mesh.vertices)
            points[name] = vertices[:: ceil(len(vertices) / _MOST_POINTS)]
        return points


def _as_rows(poses: Sequence[Pose]) -> list[Any]:
    """Return poses in a form that JSON can hold."""
    return [(pose.object.name, pose.score, pose.frame_from_object.tolist()) for pose in poses]
