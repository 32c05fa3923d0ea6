"""Runs an ONNX graph with PyTorch."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from bev_perception.engines.pytorch.fusion import fused_calls
from bev_perception.engines.pytorch.kernels import Kernels
from bev_perception.engines.pytorch.streams import START, Place, places


class TorchGraph:
    def __init__(self, graph: onnx.GraphProto, device: str, kernels: Kernels) -> None:
        self._outputs = [port.name for port in graph.output]
        self._constants: dict[str, Any] = {"": None}
        coordinates = {n for node in graph.node if node.op_type == "Resize" for n in node.input[1:]}
        for tensor in graph.initializer:
            values = numpy_helper.to_array(tensor)
            if values.dtype.kind == "i" or tensor.name in coordinates:
                self._constants[tensor.name] = values.tolist()
            else:
                layout = torch.channels_last if values.ndim == 4 else torch.contiguous_format
                weights = torch.tensor(values, device=device)
                self._constants[tensor.name] = weights.contiguous(memory_format=layout)
        self._calls = fused_calls(graph, self._constants, kernels)
        self._last_reader = {name: call for call in self._calls for name in call.inputs}
        self._sizes: dict[str, int] = {}
        self._streams: Sequence[torch.cuda.Stream] = ()
        self._places: dict[str, Place] = {}
        self._awaited: set[str] = set()

    def spread_over(self, streams: Sequence[torch.cuda.Stream]) -> "TorchGraph":
        """A copy for the last call's sizes, which starts and ends on the first stream."""
        spread = copy.copy(self)
        spread._places = placed = places(((c.output, c.inputs) for c in self._calls), self._sizes)
        spread._streams = streams[: 1 + max(place.lane for place in placed.values())]
        spread._awaited = {name for place in placed.values() for name in place.awaited}
        return spread

    def __call__(self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> None:
        values = (
            self._constants | dict(inputs) | {f"{name}.target": outputs[name] for name in outputs}
        )
        events = {START: self._streams[0].record_event()} if self._streams else {}
        # PyTorch would reuse the memory of an awaited tensor while another stream still reads it.
        kept = self._awaited.union(self._outputs)
        for call in self._calls:
            if self._streams:
                lane, awaited = self._places[call.output]
                torch.cuda.set_stream(stream := self._streams[lane])
                for name in awaited:
                    stream.wait_event(events[name])
            values[call.output] = call.function(*(values[name] for name in call.inputs))
            self._sizes[call.output] = values[call.output].numel()
            if call.output in self._awaited:
                events[call.output] = stream.record_event()
            for name in set(call.inputs) - kept:
                if self._last_reader[name] is call:
                    del values[name]
        for stream in self._streams[1:]:
            torch.cuda.set_stream(self._streams[0])
            self._streams[0].wait_stream(stream)
        for name, target in outputs.items():
            if values[name].data_ptr() != target.data_ptr():
                target.copy_(values[name])
