"""The command that writes a model as one ONNX graph."""

import logging
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Option

from bev_perception import extras
from bev_perception.cli.options import ModelArgument
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.output_files import file_output, require_apart, require_replaceable
from bev_perception.sensors.settings import MAX_CAMERAS

logger = logging.getLogger(__name__)


class Precision(str, Enum):
    FP16 = "fp16"
    FP32 = "fp32"


def export(
    model: ModelArgument,
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    cameras: Annotated[
        int, Option(min=1, max=MAX_CAMERAS, help="Make BEVDet's graph for this many cameras.")
    ] = 6,
    precision: Annotated[
        Precision, Option(help="The precision of the graph's feature maps.")
    ] = Precision.FP16,
    plan: Annotated[
        Path | None, Option(help="Also build a TensorRT engine into this file.")
    ] = None,
) -> None:
    """Write BEVDet or PVN3D as one ONNX graph, whose operators are this package's plugins.

    Example: bev-perception export MODEL -o model.onnx
    """
    from bev_perception.cli.families import family_of

    with extras.installed_by(extras.ONNX):
        from bev_perception.deployment.single_graph import SINGLE_GRAPH
    folder = ModelFolder(model)
    require_apart(output, plan)
    if plan:
        from bev_perception.deployment.plan import PLAN, plan_with_plugins

        require_replaceable(plan, PLAN)
    with file_output(output, SINGLE_GRAPH) as draft:
        graph = family_of(folder).single_graph(folder, cameras, precision == Precision.FP16)
        draft.write_bytes(graph.SerializeToString())
    logger.info("Wrote %s", output)
    if plan:
        with file_output(plan, PLAN) as draft:
            draft.write_bytes(plan_with_plugins(graph, output))
        logger.info("Wrote %s", plan)
