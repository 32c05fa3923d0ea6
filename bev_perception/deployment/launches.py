"""An operator's kernel launches, over memory and on a stream that each call supplies.

An operator expects a program that allocates its buffers once, but TensorRT owns a plugin's memory
and gives its addresses anew with each call. So the operator is built over placeholders.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from bev_perception.arrays import Array
from bev_perception.compute.contract import Contract
from bev_perception.compute.program import Program
from bev_perception.deployment.operators import dtype_of, tensor_shape

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream

_ALIGNMENT_BYTES = 256
_NO_KERNELS = SimpleNamespace(step=lambda *_, **__: None, over=lambda *_: None)
_NO_GPU: Any = SimpleNamespace(kernels=lambda *_, **__: _NO_KERNELS, shared_bytes=0)
"""A stand-in that compiles nothing. With no shared memory, operators ask for the most workspace."""


class _Placeholder:
    """A buffer without memory. Kernels read its `pointer` only when they are launched."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)
        self.pointer = 0
        size = prod(shape) * self.dtype.itemsize
        padding = -size % _ALIGNMENT_BYTES
        self.nbytes = size + padding


class _BorrowingProgram(Program):
    """A program whose buffers are placeholders. Only its constants have memory of their own."""

    def __init__(self, gpu: CudaStream | None, half: bool) -> None:
        super().__init__(gpu or _NO_GPU, full_precision=not half)
        self._allocator = Program(gpu) if gpu else None
        self._constants: list[object] = []
        """The constants, which are kept here so that their memory is not freed."""
        self.placeholders: list[_Placeholder] = []

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        placeholder = _Placeholder(shape, dtype)
        self.placeholders.append(placeholder)
        return placeholder

    def constant(self, values: Array) -> Any:
        buffer = self._allocator.constant(values) if self._allocator else values
        self._constants.append(buffer)
        return buffer


class Launches:
    """An operator that is built for inputs of fixed shapes, ready to be enqueued.

    Without a GPU, it still knows the shapes of the outputs and the size of the workspace.
    """

    def __init__(
        self,
        contract: Contract,
        settings: Mapping[str, Any],
        half: bool,
        shapes: Sequence[Sequence[int]],
        gpu: CudaStream | None = None,
    ) -> None:
        self._gpu = gpu
        self._program = _BorrowingProgram(gpu, half)
        inputs = [
            _Placeholder(shape, dtype_of(kind, half))
            for shape, kind in zip(shapes, contract.input_kinds, strict=True)
        ]
        outputs = contract.add(self._program, inputs, settings)
        self._tensors = inputs + outputs
        self._scratch = [buffer for buffer in self._program.placeholders if buffer not in outputs]
        """The operator's other buffers, which lie one after another in the workspace."""
        self.output_shapes = [tensor_shape(buffer) for buffer in outputs]
        self.workspace_bytes = sum(buffer.nbytes for buffer in self._scratch)

    def enqueue(self, addresses: Sequence[int], workspace: int, stream: int) -> None:
        """Launch the kernels on that stream, without allocating or waiting.

        `addresses` are those of the inputs and then the outputs. `workspace` is an address too.
        """
        assert self._gpu
        self._gpu.use_stream(stream)
        self._gpu.clear(workspace, self.workspace_bytes)  # Other layers share it.
        for buffer, address in zip(self._tensors, addresses, strict=True):
            buffer.pointer = address
        next_free = workspace
        for buffer in self._scratch:
            buffer.pointer = next_free
            next_free += buffer.nbytes
        self._program.launch()
