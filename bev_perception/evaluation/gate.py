"""Compares metrics with earlier ones, for CI."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat, ValidationError, create_model

from bev_perception.errors import PerceptionError

_ROUNDING_MARGIN = 1e-12
"""The margin by which a loss of exactly the tolerance passes."""


class _Extent(BaseModel):
    """How much a baseline scored."""

    frames: int = 0
    classes: dict[str, Any] = {}


def read_baseline(path: Path, worse: Mapping[str, float]) -> dict[str, Any]:
    """Read an earlier metrics.json, which must have a finite value for each metric in `worse`."""
    required_metrics: dict[str, Any] = dict.fromkeys(worse, (FiniteFloat, ...))
    baseline_type = create_model("Baseline", __base__=_Extent, **required_metrics)
    try:
        text = path.expanduser().read_text("utf-8-sig")
        return baseline_type.model_validate_json(text).model_dump()
    except (ValidationError, UnicodeError) as error:
        raise PerceptionError(f"{path} is no metrics.json: {error}") from error


def regressions(
    metrics: dict[str, Any], baseline: dict[str, Any], worse: Mapping[str, float], tolerance: float
) -> Iterator[str]:
    """Yield a message for each way in which the metrics fall short of the baseline.

    `worse` has the factor that turns each metric's change into a loss, which `tolerance` limits.
    """
    for name, factor in worse.items():
        loss = factor * (metrics[name] - baseline[name])
        if loss > tolerance + _ROUNDING_MARGIN:
            yield f"{name} went from {baseline[name]:.4f} to {metrics[name]:.4f}"
    # Fewer frames or classes would hide a loss, since what is not scored costs nothing.
    if metrics["frames"] < baseline["frames"]:
        yield f"{metrics['frames']} frames were scored, and {baseline['frames']} before"
    if lost_classes := baseline["classes"].keys() - metrics["classes"].keys():
        yield f"no longer scored: {', '.join(sorted(lost_classes))}"
