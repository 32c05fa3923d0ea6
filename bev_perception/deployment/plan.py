"""Builds a graph that uses the plugins into a serialised TensorRT engine."""

from mmap import ACCESS_READ, mmap
from typing import BinaryIO

import onnx

from bev_perception import extras
from bev_perception.engines.tensorrt_plan import NETWORK_NAME, ONLY_RTX, plan_of, trt
from bev_perception.errors import PerceptionError
from bev_perception.output_files import OutputKind


def plan_with_plugins(model: onnx.ModelProto, source: object) -> bytes:
    if ONLY_RTX:
        raise PerceptionError(
            "TensorRT-RTX cannot build plugins: use the model folder, or tensorrt"
        )
    with extras.installed_by(extras.CUDA):
        from bev_perception.deployment.plugins import register, require_plugins
    register(trt)
    require_plugins(trt, model.graph.node)
    return plan_of(model, source)


def _is_own_plan(file: BinaryIO) -> bool:
    with mmap(file.fileno(), 0, access=ACCESS_READ) as content:
        return content[1:4] == b"trt" and content.find(NETWORK_NAME.encode()) >= 0


PLAN = OutputKind("marked as an engine that `export` built", _is_own_plan)
