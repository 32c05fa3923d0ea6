"""Times a model of any family beside its baselines, and then through each interface."""

import json
import logging
import warnings
from typing import Any, BinaryIO

from bev_perception.benchmark.interfaces import interface_cases
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.output_files import OutputKind
from bev_perception.seam.family import AnyFamily
from bev_perception.seam.requests import BenchRequest

logger = logging.getLogger(__name__)


def benchmark(
    family: AnyFamily, model: ModelFolder, request: BenchRequest, interfaces: bool
) -> dict[str, Any]:
    """Return the report. With `interfaces`, a case that has a scene is also replayed and live."""
    warnings.filterwarnings("ignore", "The given .* is not writable")  # Baselines only read it.
    if model.is_quantised:
        logger.info(
            "The baselines are float, and INT8 differs from them by more than the rounding "
            "that counts as recovered. `bev-perception quantize` reports its agreement"
        )
    engine, cases = family.bench(model, request)
    parameters = {"model": str(model.path.resolve()), "engine": engine.name}
    for case in list(cases):
        scene = case.pop("scene", None)
        if scene and interfaces:
            cases += interface_cases(family, case, scene, parameters, request.seconds)
    device = engine.gpu.name if engine.gpu else "CPU"
    return {"device": device, "engine": engine.name, "cases": cases}


def _holds_figures(file: BinaryIO) -> bool:
    report = json.loads(file.read(1 << 24))
    return isinstance(report, dict) and report.keys() == {"device", "engine", "cases"}


FIGURES = OutputKind("a report of `bench`", _holds_figures)
