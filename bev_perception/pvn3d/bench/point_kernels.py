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
    from bev_perception.compute.gpu import CudaStream

SOURCE = Path(__file__).with_name("one_block.cu")


class PointKernels:
    """With a GPU, PyTorch must be on its stream."""

    def __init__(self, gpu: CudaStream | None) -> None:
        self._gpu = gpu
        self._plugins: dict[int, Any] = {}

    def farthest_points(self, xyz: Tensor, samples: int) -> Tensor:
        if not self._gpu:
            return torch.tensor(farthest_points_numpy(xyz.numpy(), samples)[0])
        indices, distances = (
            xyz.new_empty(samples, dtype=torch.int32),
            xyz.new_full([len(xyz)], 1e10),
        )
        self._launch("farthest_points", len(xyz), xyz, len(xyz), samples, distances, indices)
        return indices

    def ball_query(self, xyz: Tensor, centres: Tensor, radius: float, count: int) -> Tensor:
        if not self._gpu:
            return torch.tensor(ball_query_numpy(xyz.numpy(), centres.numpy(), radius, count))
        indices, balls = xyz.new_zeros((len(centres), count), dtype=torch.int32), len(centres)
        self._launch("ball_query", balls, xyz, len(xyz), centres, balls, radius, count, indices)
        return indices

    def three_nearest(self, xyz: Tensor, known: Tensor) -> tuple[Tensor, ...]:
        if not self._gpu:
            return tuple(map(torch.tensor, three_nearest_numpy(xyz.numpy(), known.numpy())))
        outputs = torch.empty_like(xyz, dtype=torch.int32), torch.empty_like(xyz)
        self._launch("three_nearest", len(xyz), xyz, len(xyz), known, len(known), *outputs)
        return outputs

    def _launch(self, name: str, work: int, *arguments: Any) -> None:
        assert self._gpu
        threads = 1 << min(work, 512).bit_length() - 1
        if threads not in self._plugins:
            self._plugins[threads] = self._gpu.kernels(SOURCE, THREADS=threads)
        self._plugins[threads].step(name, 1, threads, *kernel_arguments(*arguments))()
