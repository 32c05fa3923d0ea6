"""Writes one stage of a network as ONNX, with its self-check."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from bev_perception.arrays import Array
from bev_perception.engines.model_folder import Port, Signature, Stage
from bev_perception.engines.self_check import write_check

_OPSET = 18  # TensorRT 10.3 reads up to 20.


class _ChannelsLast(nn.Module):
    """A method of the network, with the operators' layout at its edges."""

    def __init__(self, network: nn.Module, method: str) -> None:
        super().__init__()
        self.network, self.method = network, method

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        planar = (x.permute(0, 3, 1, 2) if x.ndim == 4 else x for x in inputs)
        return tuple(y.permute(0, 2, 3, 1) for y in getattr(self.network, self.method)(*planar))


def export_stage(
    folder: Path,
    network: nn.Module,
    name: str,
    inputs: Mapping[str, tuple[Port, Array]],
    outputs: Sequence[str],
) -> Signature:
    """Export `network.<name>_stage`. Each input comes with the pattern of its self-check."""
    module = _ChannelsLast(network, f"{name}_stage").eval()
    example = [
        torch.tensor(np.resize(pattern, (1, *port.shape))) for port, pattern in inputs.values()
    ]
    with torch.no_grad():
        results = dict(zip(outputs, (y.numpy() for y in module(*example)), strict=True))
    signature = Signature(
        inputs={key: port for key, (port, _) in inputs.items()},
        outputs={key: Port(shape=values.shape[1:]) for key, values in results.items()},
    )
    stage = Stage(folder, name, signature)
    write_check(stage, {key: pattern for key, (_, pattern) in inputs.items()}, results)

    # The exporter's notes concern PyTorch's internals, and the self-check tests its result.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exported = torch.onnx.export(
            module,
            tuple(torch.cat([x, x]) for x in example),  # A batch of one would be taken as fixed.
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=(tuple({0: "batch"} for _ in example),),
            opset_version=_OPSET,
            verbose=False,
        )
    assert exported is not None
    model = exported.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of this machine.
    onnx.save(model, stage.onnx_path)
    return signature
