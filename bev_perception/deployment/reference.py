"""Running a single graph without a GPU, by ONNX's reference evaluator and the NumPy forms."""

from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from bev_perception.arrays import Array
from bev_perception.compute.contract import Contract
from bev_perception.compute.program import Program
from bev_perception.deployment.operators import (
    CONTRACTS,
    DOMAIN,
    as_settings,
    dtype_of,
    node_name,
    tensor_shape,
)
from bev_perception.errors import PerceptionError


def run_numpy(contract: Contract, attributes: dict[str, Any], inputs: list[Array]) -> list[Array]:
    """Run one node with its operator's NumPy form, and return its outputs as a graph holds them.

    It computes in FP32, whatever its tensors are in.
    """
    settings, half = as_settings(contract, attributes)
    program = Program(None)
    buffers = contract.add(program, [_as_buffer(tensor) for tensor in inputs], settings)
    program.run()

    outputs = []
    for buffer, kind in zip(buffers, contract.gives, strict=True):
        words = buffer.view(dtype_of(kind, half=False)).reshape(tensor_shape(buffer))
        outputs.append(words.astype(dtype_of(kind, half)))
    return outputs


def _as_buffer(tensor: Array) -> Array:
    """Return a tensor as the NumPy forms take it: contiguous, and in FP32 rather than FP16."""
    if tensor.dtype == np.float16:
        tensor = tensor.astype(np.float32)
    return np.ascontiguousarray(tensor)


def evaluator(model: onnx.ModelProto) -> ReferenceEvaluator:
    """Return an evaluator of the graph, which knows this package's operators as well as ONNX's."""
    contracts = {node_name(contract): contract for contract in CONTRACTS}
    used_names = {node.op_type for node in model.graph.node if node.domain == DOMAIN}
    if missing := used_names - contracts.keys():
        raise PerceptionError(f"this release has no operator {', '.join(sorted(missing))}")

    def run(self: Any, *inputs: Array, **_attributes: Any) -> tuple[Array, ...]:
        node = self.onnx_node
        attributes = {field.name: helper.get_attribute_value(field) for field in node.attribute}
        return tuple(run_numpy(contracts[node.op_type], attributes, list(inputs)))

    # The evaluator finds a node's implementation by the name of its class.
    members = {"op_domain": DOMAIN, "_run": run}
    implementations = [type(name, (OpRun,), members) for name in used_names]
    return ReferenceEvaluator(model, new_ops=implementations)
