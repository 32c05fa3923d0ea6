"""Metrics as text, for the terminal and the report."""

from collections.abc import Iterator
from typing import Any

from bev_perception.evaluation.boxes.metrics import ERRORS

COLUMNS = "AP", *ERRORS


def means(figures: dict[str, Any]) -> dict[str, float]:
    return {column: figures[f"m{column}"] for column in COLUMNS}


def summary(metrics: dict[str, Any]) -> str:
    rows = [*metrics["classes"].items(), ("mean", means(metrics))]
    rows += [(f"mean, {band}", means(figures)) for band, figures in metrics["by_range"].items()]
    lines = [" " * 20 + "".join(f"{column:>7}" for column in COLUMNS)]
    for name, row in rows:
        lines.append(
            f"{name:20}" + "".join(f"{row[c]:7.3f}" if c in row else "      -" for c in COLUMNS)
        )
    lines.append(
        f"mAP {metrics['mAP']:.3f}, NDS {metrics['NDS']:.3f}, "
        f"velocity error {metrics['mAVE']:.2f} m/s, "
        f"over {metrics['frames']} frames and within {metrics['range']:g} m"
    )
    if latency := metrics["latency_ms"]:
        lines.append("Latency: " + ", ".join(f"{name} {ms:.1f} ms" for name, ms in latency.items()))
    return "\n".join([*lines, *caveats(metrics)])


def caveats(metrics: dict[str, Any]) -> Iterator[str]:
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
    for name, cause in metrics["failed_inputs"].items():
        yield "Failed, and not scored: " + (cause if name in cause else f"{name}: {cause}")
