"""A pipeline's fixed sequence of steps over buffers that are allocated once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from bev_perception.arrays import Array

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream, DeviceArray, KernelModule

Buffer: TypeAlias = "Array | DeviceArray"
Step: TypeAlias = Callable[[], object]
_PAGE, _ALIGNMENT = 8192, 256
"""Small inputs share one copy, since each would delay the first kernel by some microseconds."""


@dataclass(frozen=True)
class NamedStep:
    """A step, with the stage or operator that it belongs to."""

    name: str
    gpu: CudaStream | None
    run: Step

    def __call__(self) -> object:
        return self.run()


class Input(NamedTuple):
    host: Array
    """Write here before a run."""
    buffer: Buffer


class Program:
    """Operators and stages add their steps in order. On a GPU they run as one CUDA graph."""

    def __init__(self, gpu: CudaStream | None, *, full_precision: bool = False) -> None:
        self.gpu = gpu
        self.feature_dtype = np.dtype(np.float32 if full_precision or not gpu else np.float16)
        """The type of feature maps."""
        self.steps: list[Step] = []
        self._graph: Step | None = None
        self._page: tuple[Array, DeviceArray] | None = None
        self._page_used = 0

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        return self.gpu.zeros(shape, dtype) if self.gpu else np.zeros(shape, dtype)

    def constant(self, values: Array) -> Buffer:
        """FP64 becomes FP32, which is what the kernels read."""
        buffer = self.zeros(values.shape, np.float32 if values.dtype == float else values.dtype)
        self.write(buffer, values)
        return buffer

    def input(self, shape: tuple[int, ...], dtype: DTypeLike) -> Input:
        """A small array that the host sets for each run."""
        if not (gpu := self.gpu):
            array = np.zeros(shape, dtype)
            return Input(array, array)
        size, start = prod(shape) * np.dtype(dtype).itemsize, self._page_used
        if not self._page or start + size > len(self._page[0]):
            length, start = max(size, _PAGE), 0
            self._page = host, page = gpu.pinned((length,), "u1"), gpu.zeros((length,), "u1")
            self.add(lambda: page.upload(host))
        self._page_used = start + size + -size % _ALIGNMENT
        values = self._page[0][start : start + size].view(dtype).reshape(shape)
        return Input(values, self._page[1].viewed_as(shape, dtype, start))

    def output(self, buffer: Buffer) -> Array:
        """A host array that each run overwrites with the buffer's content."""
        if isinstance(buffer, np.ndarray):
            return buffer
        host = buffer.gpu.pinned(buffer.shape, buffer.dtype)
        self.add(lambda: buffer.download(host))
        return host

    def add(self, step: Step) -> None:
        self.steps.append(step)

    def add_numpy(self, form: Callable[..., Array], *arguments: object, out: Buffer) -> None:
        self._add_form(form, lambda: self.write(out, form(*arguments)))

    def add_each(
        self,
        form: Callable[..., Any],
        batches: Sequence[Buffer],
        *settings: object,
        out: Buffer | tuple[Buffer, ...],
    ) -> None:
        """A NumPy form that takes one example of the batches at a time."""

        def step() -> None:
            for index, example in enumerate(zip(*map(np.asarray, batches), strict=True)):
                results = form(*example, *settings)
                pairs = (
                    zip(out, results, strict=True) if isinstance(out, tuple) else [(out, results)]
                )
                for buffer, values in pairs:
                    np.asarray(buffer)[index] = values

        self._add_form(form, step)

    def _add_form(self, form: Callable[..., Any], step: Step) -> None:
        self.add(NamedStep(form.__module__.rpartition(".")[2], None, step))

    def kernels(self, name: str, **constants: int) -> KernelModule:
        """A file of plugins/, with `Real` as this program's type."""
        assert self.gpu
        return self.gpu.kernels(
            name, FULL_PRECISION=int(self.feature_dtype == np.float32), **constants
        )

    def branch(self, gpu: CudaStream | None) -> Program:
        """Another program of this precision. To `fork` it, its `gpu` must have another stream."""
        if self.gpu:
            self.gpu.wait()  # For the buffers that it will share.
        return Program(gpu, full_precision=self.feature_dtype == np.float32)

    def fork(self, branch: Program) -> None:
        """From here until `join`, run the branch's steps beside those that follow."""
        if (ours := self.gpu) and (theirs := branch.gpu):
            self.add(lambda: theirs.wait_for(ours))
        self.steps += branch.steps

    def join(self, branch: Program) -> None:
        if (ours := self.gpu) and (theirs := branch.gpu):
            self.add(lambda: ours.wait_for(theirs))

    def prepare(self) -> None:
        """Capture the graph, once all steps are added."""
        if self.gpu:
            self._graph = self.gpu.capture(self.steps)

    def launch(self) -> None:
        for step in [self._graph] if self._graph else self.steps:
            step()

    def run(self) -> None:
        self.launch()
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
    def viewed(buffer: Buffer, shape: tuple[int, ...]) -> Buffer:
        """The start of its memory, in another shape."""
        if isinstance(buffer, np.ndarray):
            return buffer.reshape(-1)[: prod(shape)].reshape(shape)
        return buffer.viewed_as(shape, buffer.dtype)

    @staticmethod
    def copy(source: Buffer, target: Buffer, first_row: int) -> None:
        if isinstance(target, np.ndarray):
            target[first_row : first_row + source.shape[0]] = source
        else:
            target.copy_rows(source, first_row)

    @staticmethod
    def read(buffer: Buffer) -> Array:
        if isinstance(buffer, np.ndarray):
            return buffer.copy()
        host = np.empty(buffer.shape, buffer.dtype)
        buffer.download(host)
        buffer.gpu.wait()
        return host
