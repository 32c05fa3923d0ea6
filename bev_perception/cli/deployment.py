"""The commands that prepare a model for TensorRT: INT8, and single graphs."""

import logging
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bev_perception import extras
from bev_perception.cli.options import NewModel, Params, model_settings
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.output_files import file_output, require_apart, require_replaceable
from bev_perception.sensors.settings import MAX_CAMERAS

logger = logging.getLogger(__name__)
Source = Annotated[str, Argument(help="A model folder, or demo.")]


class Precision(str, Enum):
    FP16 = "fp16"
    FP32 = "fp32"


def quantize(
    model: Source,
    bag: Annotated[Path, Option(help="From your own cameras. For poses, it may be a BOP folder.")],
    output: NewModel,
    params: Params = None,
    frames: Annotated[int, Option(min=6, max=200, help="Half calibrate, and half check.")] = 24,
    error_budget: Annotated[
        float, Option(min=0, max=1, help="Of each stage's outputs. Layers beyond it stay in float.")
    ] = 0.05,
    least_agreement: Annotated[
        float, Option(min=0, max=1, help="With the float model. Below it, nothing is written.")
    ] = 0.95,
) -> None:
    """Make an INT8 model for TensorRT, and check it against the float one."""
    settings = model_settings(params, model=model)
    with extras.installed_by(extras.ONNX):
        from bev_perception.deployment.int8.quantise import quantise

    quantise(settings, bag, output.expanduser(), frames, error_budget, least_agreement)
    logger.info("Wrote %s", output)


def export(
    model: Source,
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    cameras: Annotated[int, Option(min=1, max=MAX_CAMERAS, help="Of BEVDet's rig.")] = 6,
    precision: Precision = Precision.FP16,
    plan: Annotated[
        Path | None, Option(help="Also build a TensorRT engine into this file.")
    ] = None,
) -> None:
    """Write BEVDet or PVN3D as one ONNX graph, whose operators are this package's plugins."""
    with extras.installed_by(extras.ONNX):
        from bev_perception.deployment.single_graph import SINGLE_GRAPH, single_graph

    folder = ModelFolder(model)
    require_apart(output, plan)
    if plan:
        from bev_perception.deployment.plan import PLAN, plan_with_plugins

        require_replaceable(plan, PLAN)
    with file_output(output, SINGLE_GRAPH) as draft:
        graph = single_graph(folder, cameras, precision == Precision.FP16)
        draft.write_bytes(graph.SerializeToString())
    logger.info("Wrote %s", output)
    if plan:
        with file_output(plan, PLAN) as draft:
            draft.write_bytes(plan_with_plugins(graph, output))
        logger.info("Wrote %s", plan)
