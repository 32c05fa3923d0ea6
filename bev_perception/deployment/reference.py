"""Runs a single graph with ONNX's reference evaluator and the operators' NumPy forms."""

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
    """One node, in FP32 whatever its tensors are in."""
    program, (settings, half) = Program(None), as_settings(contract, attributes)
    wide = [each.astype(np.float32) if each.dtype == np.float16 else each for each in inputs]
    outputs = contract.add(program, [np.ascontiguousarray(each) for each in wide], settings)
    program.run()
    return [
        each.view(dtype_of(kind, half=False))
        .reshape(tensor_shape(each))
        .astype(dtype_of(kind, half))
        for each, kind in zip(outputs, contract.gives, strict=True)
    ]


def evaluator(model: onnx.ModelProto) -> ReferenceEvaluator:
    contracts = {node_name(contract): contract for contract in CONTRACTS}
    names = {node.op_type for node in model.graph.node if node.domain == DOMAIN}
    if missing := names - contracts.keys():
        raise PerceptionError(f"this release has no operator {', '.join(sorted(missing))}")

    def run(self: Any, *inputs: Array, **_attributes: Any) -> tuple[Array, ...]:
        node = self.onnx_node
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        return tuple(run_numpy(contracts[node.op_type], attributes, list(inputs)))

    members = {"op_domain": DOMAIN, "_run": run}
    return ReferenceEvaluator(model, new_ops=[type(name, (OpRun,), members) for name in names])
