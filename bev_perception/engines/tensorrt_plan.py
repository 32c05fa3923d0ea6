"""The building of a plan, which is TensorRT's serialised form of a compiled graph."""

import importlib
import logging
from importlib.util import find_spec
from typing import Any

import onnx
from onnx.inliner import inline_local_functions

from bev_perception import extras
from bev_perception.engines.gpu_graph import Layout, gpu_graph
from bev_perception.engines.model_folder import Stage
from bev_perception.errors import PerceptionError

logger = logging.getLogger(__name__)
NETWORK_NAME = "bev-perception network"
"""The name inside every plan, by which `export` knows the plans that it may replace."""

with extras.installed_by(extras.TENSORRT):
    ONLY_RTX = find_spec("tensorrt_rtx") is not None and find_spec("tensorrt") is None
    """Whether TensorRT-RTX is installed and TensorRT itself is not."""
    trt: Any = importlib.import_module("tensorrt_rtx" if ONLY_RTX else "tensorrt")

# TensorRT keeps the first logger that it is given for the life of the process.
TRT_LOGGER = trt.Logger(trt.Logger.WARNING)


def build_plan(stage: Stage, layout: Layout) -> bytes:
    """Build the plan of a stage, at the sizes and the precision of the layout."""
    return build_graph_plan(gpu_graph(stage, layout), stage.onnx_path)


def build_graph_plan(model: onnx.ModelProto, source: object) -> bytes:
    """Build the plan of any ONNX graph. `source` names the graph in messages."""
    logger.info("Building a TensorRT engine for %s. This can take minutes, once", source)
    builder = trt.Builder(TRT_LOGGER)
    strongly_typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = builder.create_network(strongly_typed)
    network.name = NETWORK_NAME

    parser = trt.OnnxParser(network, TRT_LOGGER)
    if not parser.parse(inline_local_functions(model).SerializeToString()):
        faults = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise PerceptionError(f"TensorRT cannot parse {source}: {faults}")

    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # The few FP32 layers are there for their precision.
    if ONLY_RTX:
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # CUDA graph capture needs it.
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise PerceptionError(f"TensorRT could not build {source}: its log says why")
    return bytes(plan)
