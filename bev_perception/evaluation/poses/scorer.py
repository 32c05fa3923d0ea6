"""Scores a pose model on bags and BOP folders."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from bev_perception.arrays import Array
from bev_perception.datasets.bop import find_meshes, find_scenes
from bev_perception.drawing.palette import class_colour
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import GpuError, PerceptionError
from bev_perception.evaluation.boxes.charts import Chart, Line
from bev_perception.evaluation.poses.errors import AUC_LIMIT
from bev_perception.evaluation.poses.scores import KINDS, PoseScores
from bev_perception.evaluation.report import write_files
from bev_perception.pvn3d.config import read_config
from bev_perception.pvn3d.pipeline import load_estimator
from bev_perception.pvn3d.settings import PoseSettings
from bev_perception.pvn3d.surfaces import read_surfaces
from bev_perception.replay.pose_replay import open_recording, replayed
from bev_perception.results.poses.objects import RigidObject

logger = logging.getLogger(__name__)
_MOST_POINTS = 4000


def evaluate_poses(
    inputs: Sequence[Path],
    settings: PoseSettings,
    out: Path,
    truth_namespace: str,
    start_offset: float,
) -> dict[str, Any]:
    """Writes the metrics and the report. An input that fails is left out whole, and named."""
    model, load, failures = ModelFolder(settings.model), cache(load_estimator), {}
    objects = read_config(model).objects
    scores = PoseScores(_model_points(inputs, model, objects))
    for path in inputs:
        try:
            with (
                open_recording(path, settings, start_offset, truth_namespace) as recording,
                closing(replayed(recording, settings, objects, load)) as results,
            ):
                progress = tqdm(results, total=recording.expected, unit="frame")
                frames = [(outcome.poses.poses, truth) for outcome, truth in progress]
            if not any(truth for _, truth in frames):
                raise PerceptionError(f"no frame of {path} has a true pose of the model's objects")
        except PerceptionError as error:
            if isinstance(error, GpuError) or len(inputs) == 1:
                raise
            logger.warning("%s failed: %s", path, error)
            failures[str(path)] = str(error)
            continue
        # A frame that could not be read must not go unnoticed.
        scores.frames_lost += recording.ledger.sets().dropped
        for found, truth in frames:
            scores.add(found, truth)
    if not scores.errors:
        raise PerceptionError("every input failed")
    metrics = scores.metrics() | {"failed_inputs": failures}
    write_files(
        out, metrics, "poses/report.jinja", charts=_charts(scores), caveats=list(_caveats(metrics))
    )
    return metrics


def _model_points(
    inputs: Sequence[Path], model: ModelFolder, objects: Mapping[int, RigidObject]
) -> Mapping[str, Array]:
    """The vertices of a data set's own meshes, as published figures use, or else the model's."""
    scenes = [scene for path in inputs for scene in find_scenes(path.expanduser())[:1]]
    if not (folder := next(filter(None, map(find_meshes, scenes)), None)):
        return read_surfaces(model)
    from bev_perception.results.poses.meshes import MILLIMETRE, read_meshes

    meshes = read_meshes(folder, objects, MILLIMETRE)
    vertices = {name: np.array(mesh.vertices) for name, mesh in meshes.items()}
    return {name: each[:: -(-len(each) // _MOST_POINTS)] for name, each in vertices.items()}


def _charts(scores: PoseScores) -> Iterator[Chart]:
    limits = np.linspace(0, AUC_LIMIT, 201)
    for column, kind in enumerate(KINDS):
        lines = [
            Line(
                name,
                f"rgb{class_colour(name)}",
                1000 * limits,
                100 * (np.array(errors)[:, column, None] <= limits).mean(axis=0),
            )
            for name, errors in sorted(scores.errors.items())
        ]
        yield Chart(f"Accuracy by {kind}", "Largest error allowed (mm)", "Objects (%)", lines)


def _caveats(metrics: dict[str, Any]) -> Iterator[str]:
    if count := metrics["frames_without_truth"]:
        yield f"Not scored, having no ground truth: {count} frames"
    if count := metrics["frames_lost"]:
        yield f"Not scored, being incomplete or damaged: {count} frames"
    for name, cause in metrics["failed_inputs"].items():
        yield f"Failed, and not scored: {name}: {cause}"


def pose_summary(metrics: dict[str, Any]) -> str:
    columns = [*(f"AUC_{kind}" for kind in KINDS), "accuracy"]
    rows = [
        *metrics["classes"].items(),
        ("mean of classes", metrics["mean_of_classes"]),
        ("all objects", metrics),
    ]
    lines = [" " * 24 + "".join(f"{column:>11}" for column in columns)]
    lines += [f"{name:24}" + "".join(f"{row[c]:11.1f}" for c in columns) for name, row in rows]
    lines += [
        "{objects} objects in {frames} frames: {missed} missed, and {extra} extra poses".format(
            **metrics
        )
    ]
    return "\n".join([*lines, *_caveats(metrics)])
