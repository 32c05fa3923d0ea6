"""An ONNX graph that runs as a sequence of PyTorch calls, on one stream or several."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from bev_perception.engines.pytorch.fusion import ABSENT, TorchCall, fused_calls, target_name
from bev_perception.engines.pytorch.kernels import Kernels
from bev_perception.engines.pytorch.streams import MAIN_STREAM, START, Place, place_layers


class TorchGraph:
    """The weights of an ONNX graph on a device, and the calls that compute its outputs.

    It takes inputs of any shape, and runs on PyTorch's current stream. `spread_over` makes a copy
    that uses several streams.
    """

    def __init__(self, graph: onnx.GraphProto, device: str, kernels: Kernels) -> None:
        self._output_names = [port.name for port in graph.output]
        self._constants = _load_constants(graph, device)
        self._calls = fused_calls(graph, self._constants, kernels)
        self._last_reader = {name: call for call in self._calls for name in call.inputs}
        self._sizes: dict[str, int] = {}
        """The number of values that each call gave in the last run."""

        # Only a spread copy fills these.
        self._streams: Sequence[torch.cuda.Stream] = ()
        self._places: dict[str, Place] = {}
        self._awaited: set[str] = set()
        """The tensors that are read on another stream than the one that makes them."""

    def spread_over(self, streams: Sequence[torch.cuda.Stream]) -> "TorchGraph":
        """Return a copy that runs small layers side by side, chosen by the sizes of the last run.

        The copy shares this graph's weights. It starts and ends on the first stream.
        """
        layers = [(call.output, call.inputs) for call in self._calls]
        places = place_layers(layers, self._sizes)
        used_streams = 1 + max(place.stream for place in places.values())

        spread = copy.copy(self)
        spread._places = places
        spread._streams = streams[:used_streams]
        spread._awaited = {name for place in places.values() for name in place.awaited}
        return spread

    def __call__(self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> None:
        """Run the graph on `inputs`, and write its results into `outputs`."""
        targets = {target_name(name): tensor for name, tensor in outputs.items()}
        values = self._constants | dict(inputs) | targets
        events = {}
        if self._streams:
            events[START] = self._streams[MAIN_STREAM].record_event()
        # PyTorch would reuse the memory of an awaited tensor while another stream still reads it.
        kept = self._awaited.union(self._output_names)

        for call in self._calls:
            if self._streams:
                self._run_on_its_stream(call, values, events)
            else:
                self._run(call, values)
            for name in set(call.inputs) - kept:
                if self._last_reader[name] is call:
                    del values[name]

        self._return_to_main_stream()
        for name, target in outputs.items():
            if values[name].data_ptr() != target.data_ptr():
                target.copy_(values[name])

    def _run(self, call: TorchCall, values: dict[str, Any]) -> None:
        arguments = [values[name] for name in call.inputs]
        result = call.function(*arguments)
        values[call.output] = result
        self._sizes[call.output] = result.numel()

    def _run_on_its_stream(
        self, call: TorchCall, values: dict[str, Any], events: dict[str, Any]
    ) -> None:
        """Run a call after its inputs' events, and record an event if another stream awaits it."""
        place = self._places[call.output]
        stream = self._streams[place.stream]
        torch.cuda.set_stream(stream)
        for name in place.awaited:
            stream.wait_event(events[name])
        self._run(call, values)
        if call.output in self._awaited:
            events[call.output] = stream.record_event()

    def _return_to_main_stream(self) -> None:
        """Make the main stream current again, and have it wait for each side stream."""
        for side_stream in self._streams[1:]:
            main_stream = self._streams[MAIN_STREAM]
            torch.cuda.set_stream(main_stream)
            main_stream.wait_stream(side_stream)


def _load_constants(graph: onnx.GraphProto, device: str) -> dict[str, Any]:
    """Return the graph's constants by name: weights as tensors, and axes and sizes as lists."""
    resize_coordinates: set[str] = set()
    for node in graph.node:
        if node.op_type == "Resize":
            resize_coordinates.update(node.input[1:])

    constants: dict[str, Any] = {ABSENT: None}
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype.kind == "i" or tensor.name in resize_coordinates:
            constants[tensor.name] = values.tolist()
        else:
            memory_format = torch.channels_last if values.ndim == 4 else torch.contiguous_format
            weights = torch.tensor(values, device=device)
            constants[tensor.name] = weights.contiguous(memory_format=memory_format)
    return constants
