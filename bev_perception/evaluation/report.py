"""An evaluation's files: metrics.json, and a report.html that needs no other."""

import json
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bev_perception.evaluation.boxes import charts
from bev_perception.evaluation.boxes.evaluation import Evaluation
from bev_perception.evaluation.boxes.summary import COLUMNS, caveats, means
from bev_perception.output_files import OutputKind, file_output, require_replaceable

METRICS_FILE, REPORT_FILE = "metrics.json", "report.html"
_PICTURES = 6
_REPORT_START = re.compile(rb"<!doctype html>.*<title>(Evaluation: mAP|Poses: ADD\(S\) AUC) ", re.S)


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


def write_report(evaluation: Evaluation, folder: Path) -> dict[str, Any]:
    """Returns the metrics."""
    metrics = evaluation.metrics()
    pictures = [(c.facts.name, picture) for c in evaluation.cards for picture in c.facts.pictures]
    pictures.sort(key=lambda named: -named[1].missed - named[1].false)
    write_files(
        folder,
        metrics,
        "boxes/report.jinja",
        caveats=list(caveats(metrics)),
        columns=COLUMNS,
        means=means,
        precision_charts=charts.precision_charts(evaluation),
        error_charts=[*charts.error_charts(evaluation), *charts.latency_charts(evaluation)],
        pictures=pictures[:_PICTURES],
    )
    return metrics


def write_files(folder: Path, metrics: dict[str, Any], template: str, **values: object) -> None:
    loader, size = (
        FileSystemLoader(Path(__file__).parent),
        {"width": charts.WIDTH, "height": charts.HEIGHT},
    )
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    page = templates.get_template(template).render(metrics=metrics, **size, **values)
    texts = {REPORT_FILE: page, METRICS_FILE: json.dumps(metrics, indent=2)}
    with ExitStack() as drafts:  # If one cannot be written, neither is replaced.
        for name, text in texts.items():
            draft = drafts.enter_context(file_output(folder / name, _KINDS[name]))
            draft.write_text(text, "utf-8", errors="replace")
