"""An operator's kernel launches, over memory and on a stream that each call supplies."""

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

_ALIGNMENT = 256
_NO_KERNELS = SimpleNamespace(step=lambda *_, **__: None, over=lambda *_: None)
# Without shared memory, an operator asks for its largest workspace.
_NO_GPU: Any = SimpleNamespace(kernels=lambda *_, **__: _NO_KERNELS, shared_bytes=0)


class _Place:
    """Stands for a buffer. Kernels read its address when they are launched."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        self.shape, self.dtype, self.pointer = tuple(shape), np.dtype(dtype), 0
        self.nbytes = -(-prod(shape) * self.dtype.itemsize // _ALIGNMENT) * _ALIGNMENT


class _Borrowing(Program):
    """Only its constants have memory of their own."""

    def __init__(self, gpu: CudaStream | None, half: bool) -> None:
        super().__init__(gpu or _NO_GPU, full_precision=not half)
        self._owner, self._constants = gpu and Program(gpu), list[object]()
        self.places: list[_Place] = []

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        self.places.append(_Place(shape, dtype))
        return self.places[-1]

    def constant(self, values: Array) -> Any:
        self._constants.append(self._owner.constant(values) if self._owner else values)
        return self._constants[-1]


class Launches:
    """Without a GPU, it still knows the shapes of the outputs and the size of the workspace."""

    def __init__(
        self,
        contract: Contract,
        settings: Mapping[str, Any],
        half: bool,
        shapes: Sequence[Sequence[int]],
        gpu: CudaStream | None = None,
    ) -> None:
        self._gpu, self._program = gpu, _Borrowing(gpu, half)
        kinds = zip(shapes, contract.input_kinds, strict=True)
        inputs = [_Place(shape, dtype_of(kind, half)) for shape, kind in kinds]
        outputs = contract.add(self._program, inputs, settings)
        self._tensors = inputs + outputs
        self._scratch = [place for place in self._program.places if place not in outputs]
        self.output_shapes = [tensor_shape(place) for place in outputs]
        self.workspace_bytes = sum(place.nbytes for place in self._scratch)

    def enqueue(self, tensors: Sequence[int], workspace: int, stream: int) -> None:
        """The addresses of the inputs and then the outputs. It neither allocates nor waits."""
        assert self._gpu
        self._gpu.use_stream(stream)
        self._gpu.clear(workspace, self.workspace_bytes)  # Other layers share it.
        for place, address in zip(self._tensors, tensors, strict=True):
            place.pointer = address
        for place in self._scratch:
            place.pointer, workspace = workspace, workspace + place.nbytes
        self._program.launch()
