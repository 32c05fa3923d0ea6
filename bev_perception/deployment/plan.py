"""The TensorRT plan of a graph that uses the plugins, and how to recognise one on disk."""

from mmap import ACCESS_READ, mmap
from typing import BinaryIO

import onnx

from bev_perception import extras
from bev_perception.engines.tensorrt_plan import NETWORK_NAME, ONLY_RTX, build_graph_plan, trt
from bev_perception.errors import PerceptionError
from bev_perception.output_files import OutputKind


def plan_with_plugins(model: onnx.ModelProto, source: object) -> bytes:
    """Register the plugins, and build the graph's plan. `source` names the graph in messages."""
    if ONLY_RTX:
        raise PerceptionError(
            "TensorRT-RTX cannot build plugins: use the model folder, or tensorrt"
        )
    with extras.installed_by(extras.CUDA):
        from bev_perception.deployment.plugins import register, require_plugins
    register(trt)
    require_plugins(trt, model.graph.node)
    return build_graph_plan(model, source)


def _is_own_plan(file: BinaryIO) -> bool:
    """Return whether the file is a TensorRT plan that holds this package's network name."""
    with mmap(file.fileno(), 0, access=ACCESS_READ) as content:
        is_plan = content[1:4] == b"trt"
        return is_plan and content.find(NETWORK_NAME.encode()) >= 0


PLAN = OutputKind("marked as an engine that `export` built", _is_own_plan)
"""The kind of file that `export --plan` writes, and may replace."""
