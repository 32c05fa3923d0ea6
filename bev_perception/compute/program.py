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
"""An array in the memory of the processor that runs a program."""
Step: TypeAlias = Callable[[], object]
"""One piece of a program's work, such as a kernel launch, a copy or a NumPy call."""

_PAGE_BYTES = 8192
_INPUT_ALIGNMENT_BYTES = 256


@dataclass(frozen=True)
class NamedStep:
    """A step, with the stage or operator that it belongs to."""

    name: str
    gpu: CudaStream | None
    """The stream that the step works on, or None for the CPU."""
    run: Step

    def __call__(self) -> object:
        return self.run()


class Input(NamedTuple):
    """A small array that the host sets for each run."""

    host: Array
    """The array to write to before a run."""
    buffer: Buffer
    """The buffer in which the program's steps find those values."""


class _Page(NamedTuple):
    """Memory for several inputs, which reach the GPU in one copy.

    A copy for each input would delay the first kernel by some microseconds.
    """

    host: Array
    device: DeviceArray


class Program:
    """The steps that operators and stages add, in order. On a GPU they run as one CUDA graph."""

    def __init__(self, gpu: CudaStream | None, *, full_precision: bool = False) -> None:
        self.gpu = gpu
        """The stream that the program runs on, or None for the CPU."""
        self.feature_dtype = np.dtype(np.float32 if full_precision or not gpu else np.float16)
        """The type of feature maps."""
        self.steps: list[Step] = []
        self._graph: Step | None = None
        self._page: _Page | None = None
        self._page_bytes_used = 0

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        """Allocate a buffer of zeros where the program runs."""
        if self.gpu:
            return self.gpu.zeros(shape, dtype)
        return np.zeros(shape, dtype)

    def constant(self, values: Array) -> Buffer:
        """Allocate a buffer with these values. FP64 becomes FP32, which is what kernels read."""
        dtype = np.float32 if values.dtype == np.float64 else values.dtype
        buffer = self.zeros(values.shape, dtype)
        self.write(buffer, values)
        return buffer

    def input(self, shape: tuple[int, ...], dtype: DTypeLike) -> Input:
        """Allocate a small array that the host sets for each run."""
        if not self.gpu:
            array = np.zeros(shape, dtype)
            return Input(array, array)

        size = prod(shape) * np.dtype(dtype).itemsize
        if not self._page or self._page_bytes_used + size > len(self._page.host):
            self._page = self._add_page(self.gpu, max(size, _PAGE_BYTES))
            self._page_bytes_used = 0
        start = self._page_bytes_used
        padding = -size % _INPUT_ALIGNMENT_BYTES
        self._page_bytes_used += size + padding

        host = self._page.host[start : start + size].view(dtype).reshape(shape)
        return Input(host, self._page.device.viewed_as(shape, dtype, start))

    def _add_page(self, gpu: CudaStream, size: int) -> _Page:
        """Allocate a page of that many bytes, and add the step that uploads it."""
        host = gpu.pinned((size,), np.uint8)
        device = gpu.zeros((size,), np.uint8)
        self.add(lambda: device.upload(host))
        return _Page(host, device)

    def output(self, buffer: Buffer) -> Array:
        """Return a host array that each run overwrites with the buffer's content."""
        if isinstance(buffer, np.ndarray):
            return buffer
        host = buffer.gpu.pinned(buffer.shape, buffer.dtype)
        self.add(lambda: buffer.download(host))
        return host

    def add(self, step: Step) -> None:
        self.steps.append(step)

    def add_numpy(self, form: Callable[..., Array], *arguments: object, out: Buffer) -> None:
        """Add a step that calls an operator's NumPy form, and writes its result to `out`."""
        self._add_form(form, lambda: self.write(out, form(*arguments)))

    def add_each(
        self,
        form: Callable[..., Any],
        batches: Sequence[Buffer],
        *settings: object,
        out: Buffer | tuple[Buffer, ...],
    ) -> None:
        """Add a step that calls a NumPy form on one example of the batches at a time.

        If `out` is a tuple, the form returns one array for each of its buffers.
        """

        def step() -> None:
            examples = zip(*map(np.asarray, batches), strict=True)
            for index, example in enumerate(examples):
                result = form(*example, *settings)
                if isinstance(out, tuple):
                    for buffer, values in zip(out, result, strict=True):
                        np.asarray(buffer)[index] = values
                else:
                    np.asarray(out)[index] = result

        self._add_form(form, step)

    def _add_form(self, form: Callable[..., Any], step: Step) -> None:
        """Add a step under the name of the module that defines its NumPy form."""
        _, _, module_name = form.__module__.rpartition(".")
        self.add(NamedStep(module_name, None, step))

    def kernels(self, name: str, **constants: int) -> KernelModule:
        """Compile a kernel file, with `Real` as this program's type of feature maps."""
        assert self.gpu
        full_precision = self.feature_dtype == np.float32
        return self.gpu.kernels(name, FULL_PRECISION=int(full_precision), **constants)

    def branch(self, gpu: CudaStream | None) -> Program:
        """Create another program of this precision. To `fork` it, give it another stream."""
        if self.gpu:
            self.gpu.wait()  # The buffers that the two will share must be ready.
        return Program(gpu, full_precision=self.feature_dtype == np.float32)

    def fork(self, branch: Program) -> None:
        """From here until `join`, run the branch's steps beside those that follow."""
        self._add_wait(branch.gpu, self.gpu)
        self.steps += branch.steps

    def join(self, branch: Program) -> None:
        """Make the steps that follow wait for those of a forked branch."""
        self._add_wait(self.gpu, branch.gpu)

    def _add_wait(self, waiting: CudaStream | None, awaited: CudaStream | None) -> None:
        if waiting and awaited:
            self.add(lambda: waiting.wait_for(awaited))

    def prepare(self) -> None:
        """On a GPU, capture the graph. Call this once all steps are added."""
        if self.gpu:
            self._graph = self.gpu.capture(self.steps)

    def launch(self) -> None:
        """Start a run. On a GPU, this does not wait for it to end."""
        if self._graph:
            self._graph()
            return
        for step in self.steps:
            step()

    def run(self) -> None:
        """Run the program, and wait for it to end."""
        self.launch()
        if self.gpu:
            self.gpu.wait()

    @staticmethod
    def write(buffer: Buffer, values: Array) -> None:
        """Fill a buffer now, broadcasting the values to its shape and casting them to its type."""
        if isinstance(buffer, np.ndarray):
            buffer[...] = values
            return
        broadcast = np.broadcast_to(values, buffer.shape)
        buffer.upload(np.ascontiguousarray(broadcast, buffer.dtype))
        buffer.gpu.wait()

    @staticmethod
    def viewed(buffer: Buffer, shape: tuple[int, ...]) -> Buffer:
        """Return a view of the start of a buffer's memory, in another shape."""
        if isinstance(buffer, np.ndarray):
            return buffer.reshape(-1)[: prod(shape)].reshape(shape)
        return buffer.viewed_as(shape, buffer.dtype)

    @staticmethod
    def copy(source: Buffer, target: Buffer, first_row: int) -> None:
        """Copy `source` into `target`, from `first_row` on. On a GPU, the copy is only queued."""
        if isinstance(target, np.ndarray):
            target[first_row : first_row + source.shape[0]] = source
        else:
            target.copy_rows(source, first_row)

    @staticmethod
    def read(buffer: Buffer) -> Array:
        """Return a copy of a buffer on the host, after the work that is queued on its stream."""
        if isinstance(buffer, np.ndarray):
            return buffer.copy()
        host = np.empty(buffer.shape, buffer.dtype)
        buffer.download(host)
        buffer.gpu.wait()
        return host
