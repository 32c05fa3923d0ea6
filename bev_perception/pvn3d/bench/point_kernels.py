"""The pose baseline's index operators on tensors: one_block.cu, or the NumPy forms on a CPU."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from bev_perception.engines.pytorch.kernels import kernel_arguments
from bev_perception.ops.points.ball_query import ball_query_numpy
from bev_perception.ops.points.farthest_points import farthest_points_numpy
from bev_perception.ops.points.three_nearest import three_nearest_numpy

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream, KernelModule

SOURCE = Path(__file__).with_name("one_block.cu")
_MOST_THREADS = 512
_FAR = 1e10
"""The squared distance at which every point starts, before any has been sampled."""


class PointKernels:
    """The operators that give indices of points, each for one cloud [point, 3].

    With a GPU, PyTorch must be on its stream.
    """

    def __init__(self, gpu: CudaStream | None) -> None:
        self._gpu = gpu
        self._modules: dict[int, KernelModule] = {}
        """The kernel file, as compiled for each number of threads."""

    def farthest_points(self, xyz: Tensor, samples: int) -> Tensor:
        """Return the indices of that many points, each the farthest from those before it."""
        if not self._gpu:
            return torch.tensor(farthest_points_numpy(xyz.numpy(), samples)[0])
        indices = xyz.new_empty(samples, dtype=torch.int32)
        distances = xyz.new_full([len(xyz)], _FAR)
        self._launch("farthest_points", len(xyz), xyz, len(xyz), samples, distances, indices)
        return indices

    def ball_query(self, xyz: Tensor, centres: Tensor, radius: float, count: int) -> Tensor:
        """Return the indices of the first `count` points within the radius of each centre."""
        if not self._gpu:
            return torch.tensor(ball_query_numpy(xyz.numpy(), centres.numpy(), radius, count))
        balls = len(centres)
        indices = xyz.new_zeros((balls, count), dtype=torch.int32)
        self._launch("ball_query", balls, xyz, len(xyz), centres, balls, radius, count, indices)
        return indices

    def three_nearest(self, xyz: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """Return the indices and squared distances of each point's three nearest known points."""
        if not self._gpu:
            index_array, distance_array = three_nearest_numpy(xyz.numpy(), known.numpy())
            return torch.tensor(index_array), torch.tensor(distance_array)
        points = len(xyz)
        indices = torch.empty_like(xyz, dtype=torch.int32)
        distances = torch.empty_like(xyz)
        self._launch("three_nearest", points, xyz, points, known, len(known), indices, distances)
        return indices, distances

    def _launch(self, name: str, work_items: int, *arguments: Any) -> None:
        """Run a kernel as one block."""
        assert self._gpu
        # The number of threads is rounded down to a power of two.
        exponent = min(work_items, _MOST_THREADS).bit_length() - 1
        threads = 1 << exponent
        if threads not in self._modules:
            self._modules[threads] = self._gpu.kernels(SOURCE, THREADS=threads)
        launch = self._modules[threads].step(name, 1, threads, *kernel_arguments(*arguments))
        launch()
