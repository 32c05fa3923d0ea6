"""Builds a stage into a serialised TensorRT engine."""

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
"""A plan holds this name, by which `export` knows the plans that it may replace."""

with extras.installed_by(extras.TENSORRT):
    ONLY_RTX = find_spec("tensorrt_rtx") and not find_spec("tensorrt")
    trt: Any = importlib.import_module("tensorrt_rtx" if ONLY_RTX else "tensorrt")

# TensorRT keeps the first logger that it is given for the life of the process.
TRT_LOGGER = trt.Logger(trt.Logger.WARNING)


def build_plan(stage: Stage, layout: Layout) -> bytes:
    return plan_of(gpu_graph(stage, layout), stage.onnx_path)


def plan_of(model: onnx.ModelProto, source: object) -> bytes:
    logger.info("Building a TensorRT engine for %s. This can take minutes, once", source)
    builder = trt.Builder(TRT_LOGGER)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    network.name = NETWORK_NAME
    parser = trt.OnnxParser(network, TRT_LOGGER)
    if not parser.parse(inline_local_functions(model).SerializeToString()):
        faults = "; ".join(parser.get_error(i).desc() for i in range(parser.num_errors))
        raise PerceptionError(f"TensorRT cannot parse {source}: {faults}")
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # The few FP32 layers are there for their precision.
    if ONLY_RTX:
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # For CUDA graph capture.
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise PerceptionError(f"TensorRT could not build {source}: its log says why")
    return bytes(plan)
