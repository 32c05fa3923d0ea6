"""A pipeline's fixed sequence of steps over buffers that are allocated once."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from bev_perception.arrays import Array

if TYPE_CHECKING:
    from bev_perception.ops.gpu import DeviceArray, Gpu

Buffer: TypeAlias = "Array | DeviceArray"
Step: TypeAlias = Callable[[], object]


class Input(NamedTuple):
    host: Array
    """Write here before a run."""
    buffer: Buffer


class Program:
    """Operators and stages add their steps in order. On a GPU they run as one CUDA graph."""

    def __init__(self, gpu: Gpu | None) -> None:
        self.gpu = gpu
        self.real = np.dtype(np.float16 if gpu else np.float32)
        """The type of feature maps."""
        self._steps: list[Step] = []
        self._graph: Step | None = None

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        return self.gpu.zeros(shape, dtype) if self.gpu else np.zeros(shape, dtype)

    def constant(self, values: Array) -> Buffer:
        buffer = self.zeros(values.shape, values.dtype)
        self.write(buffer, values)
        return buffer

    def input(self, shape: tuple[int, ...], dtype: DTypeLike) -> Input:
        """A small array that the host sets for each run."""
        if not (gpu := self.gpu):
            array = np.zeros(shape, dtype)
            return Input(array, array)
        host, buffer = gpu.pinned(shape, dtype), gpu.zeros(shape, dtype)
        self.add(lambda: buffer.upload(host))
        return Input(host, buffer)

    def output(self, buffer: Buffer) -> Array:
        """A host array that each run overwrites with the buffer's content."""
        if isinstance(buffer, np.ndarray):
            return buffer
        host = buffer.gpu.pinned(buffer.shape, buffer.dtype)
        self.add(lambda: buffer.download(host))
        return host

    def add(self, step: Step) -> None:
        self._steps.append(step)

    def add_numpy(self, form: Callable[..., Array], *arguments: object, out: Buffer) -> None:
        self.add(lambda: self.write(out, form(*arguments)))

    def prepare(self) -> None:
        """Capture the graph, once all steps are added."""
        if self.gpu:
            self._graph = self.gpu.capture(self._steps)

    def run(self) -> None:
        for step in [self._graph] if self._graph else self._steps:
            step()
        if self.gpu:
            self.gpu.wait()

    @staticmethod
    def write(buffer: Buffer, values: Array) -> None:
        if isinstance(buffer, np.ndarray):
            buffer[...] = values
        else:
            buffer.upload(np.ascontiguousarray(np.broadcast_to(values, buffer.shape), buffer.dtype))
            buffer.gpu.wait()

    @staticmethod
    def read(buffer: Buffer) -> Array:
        if isinstance(buffer, np.ndarray):
            return buffer.copy()
        host = np.empty(buffer.shape, buffer.dtype)
        buffer.download(host)
        buffer.gpu.wait()
        return host
