"""An evaluation's files: metrics.json, and a report.html that needs no other."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bev_perception.atomic import staged
from bev_perception.evaluation import charts
from bev_perception.evaluation.evaluation import Evaluation
from bev_perception.evaluation.summary import COLUMNS, caveats, means

METRICS_FILE, REPORT_FILE = "metrics.json", "report.html"
_PICTURES = 6


def write_report(evaluation: Evaluation, folder: Path) -> dict[str, Any]:
    """Returns the metrics."""
    metrics = evaluation.metrics()
    pictures = [(c.facts.name, picture) for c in evaluation.cards for picture in c.facts.pictures]
    pictures.sort(key=lambda named: -named[1].missed - named[1].false)
    write_files(
        folder,
        metrics,
        "report.jinja",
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
    for name, text in ((REPORT_FILE, page), (METRICS_FILE, json.dumps(metrics, indent=2))):
        with staged(folder / name) as draft:
            draft.write_text(text, "utf-8", errors="replace")
