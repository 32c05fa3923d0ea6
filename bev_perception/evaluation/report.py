"""Writes an evaluation's files: metrics.json, and a report.html that needs no other file."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bev_perception.evaluation import charts
from bev_perception.output_files import OutputKind, file_output, require_replaceable
from bev_perception.seam.scorer import Report

METRICS_FILE = "metrics.json"
REPORT_FILE = "report.html"
_REPORT_START = re.compile(
    rb"<!doctype html>.*<title>(Evaluation: mAP |Poses: ADD\(S\) AUC |Scores by bev-perception)",
    re.DOTALL,
)


def _holds_metrics(file: BinaryIO) -> bool:
    metrics = json.loads(file.read(1 << 26))
    return isinstance(metrics, dict) and metrics.keys() >= {"classes", "frames", "failed_inputs"}


def _is_report(file: BinaryIO) -> bool:
    return bool(_REPORT_START.match(file.read(1024)))


_KINDS = {
    METRICS_FILE: OutputKind("a file of metrics that `eval` wrote", _holds_metrics),
    REPORT_FILE: OutputKind("a report that `eval` wrote", _is_report),
}


def require_report_replaceable(folder: Path, inputs: Sequence[Path | None] = ()) -> None:
    """Refuse the folder before any work is done, if the files could not be written there."""
    for name, kind in _KINDS.items():
        require_replaceable(folder / name, kind, inputs)


def write_report(report: Report, failures: Mapping[str, str], folder: Path) -> str:
    """Write both files, and return the summary with its caveats, for the terminal."""
    metrics = report.metrics | {"failed_inputs": dict(failures)}
    caveats = list(report.caveats)
    for name, cause in failures.items():
        named_cause = cause if name in cause else f"{name}: {cause}"
        caveats.append(f"Failed, and not scored: {named_cause}")
    texts = {
        REPORT_FILE: _render_page(report, metrics, caveats),
        METRICS_FILE: json.dumps(metrics, indent=2),
    }
    with ExitStack() as drafts:  # If one cannot be written, neither is replaced.
        for name, text in texts.items():
            draft = drafts.enter_context(file_output(folder / name, _KINDS[name]))
            draft.write_text(text, "utf-8", errors="replace")
    return "\n".join([report.summary, *caveats])


def _render_page(report: Report, metrics: dict[str, Any], caveats: list[str]) -> str:
    loader = FileSystemLoader(Path(__file__).parent)
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    return templates.get_template(report.template).render(
        metrics=metrics,
        summary=report.summary,
        caveats=caveats,
        width=charts.WIDTH,
        height=charts.HEIGHT,
        **report.page_values,
    )
