"""Writing a model folder: each stage as ONNX with its self-check, the weights and the metadata."""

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
"""A pattern for self-checks. Its length is a prime, so it never lines up with rows or channels."""
_OPSET = 18  # TensorRT 10.3 reads up to 20.


class StageExport(NamedTuple):
    """The part of a PyTorch network that is to become one stage."""

    name: str
    module: nn.Module
    inputs: Mapping[str, tuple[Port, Array]]
    """The port of each input, with the pattern that fills it in the self-check."""
    outputs: Sequence[str]
    """The names of the outputs."""
    method: str = "forward"
    """The method of `module` that computes the stage."""


@contextmanager
def new_model(
    target: Path,
    family: str,
    name: str,
    config: Record,
    network: nn.Module,
    stages: Sequence[StageExport],
) -> Iterator[Path]:
    """Write a model folder, and yield it for any further files before it becomes `target`."""
    require_unused(target)
    with written_atomically(target) as folder:
        folder.mkdir()
        signatures = {}
        for stage in stages:
            logger.info("Exporting the %s stage of %s", stage.name, name)
            signatures[stage.name] = export_stage(folder, stage)

        weights = {key: _stored_form(tensor) for key, tensor in network.state_dict().items()}
        (folder / WEIGHTS_FILE).write_bytes(save(weights))
        metadata = Metadata(family=family, name=name, config=config.model_dump(), stages=signatures)
        (folder / METADATA_FILE).write_text(metadata.model_dump_json(indent=2), "utf-8")
        yield folder


def _stored_form(tensor: Tensor) -> Tensor:
    """Return the tensor in contiguous memory, and in FP16 if that loses nothing."""
    if tensor.is_floating_point() and torch.equal(tensor.half().float(), tensor):
        tensor = tensor.half()
    return tensor.contiguous()


def export_stage(folder: Path, export: StageExport) -> Signature:
    """Write a stage's ONNX file and self-check into the folder, and return its signature."""
    module = _ChannelsLast(export.module, export.method).eval()
    ports = {name: port for name, (port, _) in export.inputs.items()}
    patterns = {name: pattern for name, (_, pattern) in export.inputs.items()}

    example = [
        torch.tensor(np.resize(patterns[name], (1, *port.shape))) for name, port in ports.items()
    ]
    with torch.no_grad():
        outputs = module(*example)
        results = {name: y.numpy() for name, y in zip(export.outputs, outputs, strict=True)}
    output_ports = {name: Port(shape=values.shape[1:]) for name, values in results.items()}
    signature = Signature(inputs=ports, outputs=output_ports)
    stage = Stage(folder, export.name, signature)
    write_check(stage, patterns, results)

    model = _trace(module, example, signature)
    define_group_norm(model)
    _free_the_axes(model.graph, signature)
    onnx.save(model, stage.onnx_path)
    return signature


class _ChannelsLast(nn.Module):
    """A method of a network, whose maps come and go with channels last, as operators have them."""

    def __init__(self, network: nn.Module, method: str) -> None:
        super().__init__()
        self.network = network
        self.method = method

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        channels_first = [x.permute(0, 3, 1, 2) if x.ndim == 4 else x for x in inputs]
        results = getattr(self.network, self.method)(*channels_first)
        return tuple(y.permute(0, 2, 3, 1) if y.ndim == 4 else y for y in results)


def _trace(module: nn.Module, example: Sequence[Tensor], signature: Signature) -> onnx.ModelProto:
    """Convert a module to ONNX, for a batch of two and the other sizes of the example."""
    batch_of_two = tuple(torch.cat([x, x]) for x in example)  # An axis of one could be dropped.
    # The exporter's notes concern PyTorch's internals, and the self-check tests its result.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exported = torch.onnx.export(
            _with_simpler_norms(module),
            batch_of_two,
            input_names=list(signature.inputs),
            output_names=list(signature.outputs),
            opset_version=_OPSET,
            verbose=False,
        )
    assert exported is not None
    model = exported.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # They hold stack traces, with the paths of this machine.
    return model


def _with_simpler_norms(module: nn.Module) -> nn.Module:
    """Return a copy that is quicker to export: batch norms are folded, and group norms one node.

    Each norm must be registered just after its convolution.
    """
    simpler = deepcopy(module)
    for parent in list(simpler.modules()):
        children = list(parent.named_children())
        for (name, layer), (next_name, next_layer) in pairwise(children):
            if isinstance(layer, nn.Conv2d) and isinstance(next_layer, nn.BatchNorm2d):
                parent.add_module(name, fuse_conv_bn_eval(layer, next_layer))
                parent.add_module(next_name, nn.Identity())
            elif isinstance(next_layer, nn.GroupNorm):
                parent.add_module(next_name, ExportedGroupNorm(next_layer))
    return simpler.requires_grad_(False)


def _free_the_axes(graph: onnx.GraphProto, signature: Signature) -> None:
    """Let the batch axis and the free axes of a traced graph have any size.

    Tracing is much quicker with fixed sizes. So no layer may hold a size that is to be free.
    """
    del graph.value_info[:]
    has_free_inputs = any(port.free_axes for port in signature.inputs.values())
    for tensor in (*graph.input, *graph.output):
        batch, *axes = tensor.type.tensor_type.shape.dim
        batch.dim_param = "batch"
        free_axes: Sequence[int] = ()
        if tensor.name in signature.inputs:
            free_axes = signature.inputs[tensor.name].free_axes
        elif has_free_inputs:  # Any axis of an output may depend on them.
            free_axes = range(len(axes))
        for index in free_axes:
            axes[index].dim_param = f"{tensor.name}_{index}"
