"""The report on boxes: a table for the terminal, caveats, and the values of the page."""

from collections.abc import Iterator
from typing import Any

from bev_perception.evaluation.boxes.charts import error_charts, latency_charts, precision_charts
from bev_perception.evaluation.boxes.evaluation import Evaluation
from bev_perception.evaluation.boxes.metrics import ERRORS
from bev_perception.seam.scorer import Report

_COLUMNS = "AP", *ERRORS
_MOST_PICTURES = 6


def box_report(evaluation: Evaluation) -> Report:
    metrics = evaluation.metrics()
    pictures = [
        (tally.facts.name, picture)
        for tally in evaluation.tallies
        for picture in tally.facts.pictures
    ]
    pictures.sort(key=lambda named: -named[1].missed - named[1].false)
    page_values = {
        "columns": _COLUMNS,
        "means": _means,
        "precision_charts": list(precision_charts(evaluation)),
        "error_charts": [*error_charts(evaluation), *latency_charts(evaluation)],
        "pictures": pictures[:_MOST_PICTURES],
    }
    caveats = list(_caveats(metrics))
    return Report(metrics, _summary(metrics), caveats, "boxes/report.jinja", page_values)


def _means(figures: dict[str, Any]) -> dict[str, float]:
    """Return the means over the classes, under the names of the columns."""
    return {column: figures[f"m{column}"] for column in _COLUMNS}


def _summary(metrics: dict[str, Any]) -> str:
    rows = [*metrics["classes"].items(), ("mean", _means(metrics))]
    rows += [(f"mean, {band}", _means(figures)) for band, figures in metrics["by_range"].items()]
    lines = [" " * 20 + "".join(f"{column:>7}" for column in _COLUMNS)]
    for name, row in rows:
        cells = (f"{row[column]:7.3f}" if column in row else "      -" for column in _COLUMNS)
        lines.append(f"{name:20}" + "".join(cells))
    lines.append(
        f"mAP {metrics['mAP']:.3f}, NDS {metrics['NDS']:.3f}, "
        f"velocity error {metrics['mAVE']:.2f} m/s, "
        f"over {metrics['frames']} frames and within {metrics['range']:g} m"
    )
    if latency := metrics["latency_ms"]:
        lines.append("Latency: " + ", ".join(f"{name} {ms:.1f} ms" for name, ms in latency.items()))
    return "\n".join(lines)


def _caveats(metrics: dict[str, Any]) -> Iterator[str]:
    if names := metrics["classes_left_out"]:
        yield f"Left out, as the model or the list of classes lacks them: {', '.join(names)}"
    if names := metrics["classes_without_truth"]:
        if names[0] in metrics["classes"]:
            yield f"Scored as zero, as nuScenes does, having no true box: {', '.join(names)}"
        else:
            yield f"Left out, having no true box: {', '.join(names)}"
    if metrics["unpaired_frames"] or metrics["unpaired_truth"]:
        yield (
            f"Unpaired, and not scored: {metrics['unpaired_frames']} frames of results, "
            f"{metrics['unpaired_truth']} of truth"
        )
