"""Compares metrics with earlier ones, for CI."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat, ValidationError, create_model

from bev_perception.errors import PerceptionError


class _Extent(BaseModel):
    frames: int = 0
    classes: dict[str, Any] = {}


def read_baseline(path: Path, worse: Mapping[str, float]) -> dict[str, Any]:
    fields: dict[str, Any] = dict.fromkeys(worse, (FiniteFloat, ...))
    baseline = create_model("Baseline", __base__=_Extent, **fields)
    try:
        return baseline.model_validate_json(path.expanduser().read_text("utf-8-sig")).model_dump()
    except (ValidationError, UnicodeError) as error:
        raise PerceptionError(f"{path} is no metrics.json: {error}") from error


def regressions(
    metrics: dict[str, Any], baseline: dict[str, Any], worse: Mapping[str, float], tolerance: float
) -> Iterator[str]:
    """`worse` has the factor that makes each metric's change a loss."""
    for name, factor in worse.items():
        if factor * (metrics[name] - baseline[name]) > tolerance + 1e-12:
            yield f"{name} went from {baseline[name]:.4f} to {metrics[name]:.4f}"
    # Either would hide a loss, since what is not scored costs nothing.
    if metrics["frames"] < baseline["frames"]:
        yield f"{metrics['frames']} frames were scored, and {baseline['frames']} before"
    if lost := baseline["classes"].keys() - metrics["classes"].keys():
        yield f"no longer scored: {', '.join(sorted(lost))}"
