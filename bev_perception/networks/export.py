"""Writes a model folder: each stage as ONNX with its self-check, the weights and the metadata."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from bev_perception.arrays import Array
from bev_perception.atomic import require_unused, written_atomically
from bev_perception.engines.model_folder import (
    METADATA_FILE,
    WEIGHTS_FILE,
    Metadata,
    Port,
    Signature,
    Stage,
)
from bev_perception.engines.self_check import write_check
from bev_perception.networks.group_norm import ExportedGroupNorm, define_group_norm
from bev_perception.validation import Record

logger = logging.getLogger(__name__)
NOISE = np.random.default_rng(0).standard_normal(4099, np.float32)
"""For self-checks. Its length is a prime, so that it never lines up with rows or channels."""
_OPSET = 18  # TensorRT 10.3 reads up to 20.


class StageExport(NamedTuple):
    name: str
    module: nn.Module
    inputs: Mapping[str, tuple[Port, Array]]
    """Each with the pattern of its self-check."""
    outputs: Sequence[str]
    method: str = "forward"


@contextmanager
def new_model(
    target: Path,
    family: str,
    name: str,
    config: Record,
    network: nn.Module,
    stages: Sequence[StageExport],
) -> Iterator[Path]:
    """Yields the folder for any further files, before it becomes `target`."""
    require_unused(target)
    with written_atomically(target) as folder:
        folder.mkdir()
        signatures = {}
        for stage in stages:
            logger.info("Exporting the %s stage of %s", stage.name, name)
            signatures[stage.name] = export_stage(folder, stage)
        weights = {key: _smallest(value) for key, value in network.state_dict().items()}
        (folder / WEIGHTS_FILE).write_bytes(save(weights))
        metadata = Metadata(family=family, name=name, config=config.model_dump(), stages=signatures)
        (folder / METADATA_FILE).write_text(metadata.model_dump_json(indent=2), "utf-8")
        yield folder


def _smallest(tensor: Tensor) -> Tensor:
    """In FP16, if that loses nothing."""
    lossless = tensor.is_floating_point() and torch.equal(tensor.half().float(), tensor)
    return (tensor.half() if lossless else tensor).contiguous()


class _ChannelsLast(nn.Module):
    """A method of the network, with the operators' layout at its edges."""

    def __init__(self, network: nn.Module, method: str) -> None:
        super().__init__()
        self.network, self.method = network, method

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        planar = (x.permute(0, 3, 1, 2) if x.ndim == 4 else x for x in inputs)
        results = getattr(self.network, self.method)(*planar)
        return tuple(y.permute(0, 2, 3, 1) if y.ndim == 4 else y for y in results)


def _with_simpler_norms(module: nn.Module) -> nn.Module:
    """A copy that is quicker to export. Each norm is registered just after its convolution."""
    copy = deepcopy(module)
    for parent in list(copy.modules()):
        for (name, first), (next_name, second) in pairwise(list(parent.named_children())):
            if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
                parent.add_module(name, fuse_conv_bn_eval(first, second))
                parent.add_module(next_name, nn.Identity())
            elif isinstance(second, nn.GroupNorm):
                parent.add_module(next_name, ExportedGroupNorm(second))
    return copy.requires_grad_(False)


def export_stage(folder: Path, export: StageExport) -> Signature:
    module, inputs = _ChannelsLast(export.module, export.method).eval(), export.inputs
    example = [
        torch.tensor(np.resize(pattern, (1, *port.shape))) for port, pattern in inputs.values()
    ]
    with torch.no_grad():
        results = dict(zip(export.outputs, (y.numpy() for y in module(*example)), strict=True))
    signature = Signature(
        inputs={key: port for key, (port, _) in inputs.items()},
        outputs={key: Port(shape=values.shape[1:]) for key, values in results.items()},
    )
    stage = Stage(folder, export.name, signature)
    write_check(stage, {key: pattern for key, (_, pattern) in inputs.items()}, results)

    # The exporter's notes concern PyTorch's internals, and the self-check tests its result.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exported = torch.onnx.export(
            _with_simpler_norms(module),
            tuple(torch.cat([x, x]) for x in example),  # An axis of one could be optimised away.
            input_names=list(inputs),
            output_names=list(export.outputs),
            opset_version=_OPSET,
            verbose=False,
        )
    assert exported is not None
    model = exported.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of this machine.
    define_group_norm(model)
    _free_the_axes(model.graph, signature)
    onnx.save(model, stage.onnx_path)
    return signature


def _free_the_axes(graph: onnx.GraphProto, signature: Signature) -> None:
    """Tracing is much quicker with fixed sizes. So no layer may hold one that is to be free."""
    del graph.value_info[:]
    any_free = any(port.free_axes for port in signature.inputs.values())
    for port in (*graph.input, *graph.output):
        (batch, *sides), given = port.type.tensor_type.shape.dim, signature.inputs.get(port.name)
        batch.dim_param = "batch"
        for axis in given.free_axes if given else range(len(sides) * any_free):
            sides[axis].dim_param = f"{port.name}_{axis}"
