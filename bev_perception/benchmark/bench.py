"""Times a model beside its baselines, through each interface."""

import json
import logging
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from bev_perception.benchmark.interfaces import interface_cases
from bev_perception.benchmark.timing import Request
from bev_perception.bevdet.bench import cases as bevdet_bench
from bev_perception.bevdet.config import OFFICIAL
from bev_perception.engines.model_folder import ModelFolder, model_path
from bev_perception.errors import PerceptionError
from bev_perception.instances.bench import cases as instance_bench
from bev_perception.output_files import OutputKind
from bev_perception.pvn3d.bench import cases as pose_bench

logger = logging.getLogger(__name__)
SEEDED: dict[str, Callable[[Path], None]] = {
    **{name: partial(bevdet_bench.write_seeded, name) for name in OFFICIAL},
    **{name: partial(instance_bench.write_seeded, name) for name in instance_bench.SEEDED},
    "pvn3d": pose_bench.write_seeded,
}


def benchmark(model: str, request: Request, interfaces: bool) -> dict[str, Any]:
    """`model` is a folder, or a key of SEEDED."""
    warnings.filterwarnings("ignore", "The given .* is not writable")  # Baselines only read it.
    with tempfile.TemporaryDirectory() as scratch:
        if write := SEEDED.get(model):
            write(Path(model := f"{scratch}/model"))
        elif not model_path(model).exists():
            raise PerceptionError(f"{model} is neither a folder nor one of {', '.join(SEEDED)}")
        folder = ModelFolder(model)
        if folder.is_quantised:
            logger.info(
                "The baselines are float, and INT8 differs from them by more than the rounding "
                "that counts as recovered. `bev-perception quantize` reports its agreement"
            )
        match folder.metadata.family:
            case "pvn3d":
                engine, cases = pose_bench.benchmark(folder, request)
            case "instances":
                engine, cases = instance_bench.benchmark(folder, request)
            case _:
                engine, cases = bevdet_bench.benchmark(folder, request)
        settings = {"model": str(folder.path.resolve()), "engine": engine.name}
        for case in list(cases):
            if (scene := case.pop("scene", None)) and interfaces:
                cases += interface_cases(case, scene, settings, request.seconds)
    return {
        "device": engine.gpu.name if engine.gpu else "CPU",
        "engine": engine.name,
        "cases": cases,
    }


def _holds_figures(file: BinaryIO) -> bool:
    report = json.loads(file.read(1 << 24))
    return isinstance(report, dict) and report.keys() == {"device", "engine", "cases"}


FIGURES = OutputKind("a report of `bench`", _holds_figures)
