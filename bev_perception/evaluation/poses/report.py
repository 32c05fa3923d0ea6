"""The report on poses: a table for the terminal, caveats and charts."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bev_perception.drawing.palette import class_colour
from bev_perception.evaluation.charts import Chart, Line
from bev_perception.evaluation.poses.errors import AUC_LIMIT
from bev_perception.evaluation.poses.scores import KINDS, PoseScores
from bev_perception.seam.scorer import Report


def pose_report(scores: PoseScores) -> Report:
    metrics = scores.metrics()
    caveats = list(_caveats(metrics))
    page_values = {"charts": list(_accuracy_charts(scores))}
    return Report(metrics, _summary(metrics), caveats, "poses/report.jinja", page_values)


def _accuracy_charts(scores: PoseScores) -> Iterator[Chart]:
    limits = np.linspace(0, AUC_LIMIT, 201)
    for column, kind in enumerate(KINDS):
        lines = []
        for name, errors in sorted(scores.errors.items()):
            within = np.array(errors)[:, column, None] <= limits
            colour = f"rgb{class_colour(name)}"
            lines.append(Line(name, colour, 1000 * limits, 100 * within.mean(axis=0)))
        yield Chart(f"Accuracy by {kind}", "Largest error allowed (mm)", "Objects (%)", lines)


def _caveats(metrics: dict[str, Any]) -> Iterator[str]:
    if count := metrics["frames_without_truth"]:
        yield f"Not scored, having no ground truth: {count} frames"
    if count := metrics["frames_lost"]:
        yield f"Not scored, being incomplete or damaged: {count} frames"


def _summary(metrics: dict[str, Any]) -> str:
    columns = [*(f"AUC_{kind}" for kind in KINDS), "accuracy"]
    rows = [
        *metrics["classes"].items(),
        ("mean of classes", metrics["mean_of_classes"]),
        ("all objects", metrics),
    ]
    lines = [" " * 24 + "".join(f"{column:>11}" for column in columns)]
    for name, row in rows:
        lines.append(f"{name:24}" + "".join(f"{row[column]:11.1f}" for column in columns))
    lines.append(
        f"{metrics['objects']} objects in {metrics['frames']} frames: "
        f"{metrics['missed']} missed, and {metrics['extra']} extra poses"
    )
    return "\n".join(lines)
