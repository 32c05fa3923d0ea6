"""Builds a graph that uses the plugins into a serialised TensorRT engine."""

import onnx

from bev_perception import extras
from bev_perception.engines.tensorrt_plan import ONLY_RTX, plan_of, trt
from bev_perception.errors import PerceptionError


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
