"""The torch engine's own kernels, for layers that PyTorch runs slowly on channels-last maps."""

from __future__ import annotations

from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.engines.pytorch.junction import SHARED_BYTES

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream, KernelModule

_GROUPS, _THREADS, _MOST_BLOCKS = 32, 256, 256
_STEM_TILE, _TAPS_TILE = (7, 8), (32, 8)


class Address(NamedTuple):
    pointer: int


def kernel_arguments(*arguments: Any) -> list[Any]:
    return [Address(each.data_ptr()) if torch.is_tensor(each) else each for each in arguments]


def stem_weights(weight: Tensor) -> Tensor:
    """[64, 3, 7, 7], in the order in which the lanes of stem.cu take them."""
    rows = functional.pad(weight.permute(0, 2, 3, 1).flatten(2), (1, 0))
    values = functional.pad(rows.flatten(1), (0, 6)).view(8, 8, 10, 2, 4, 2)
    return values.permute(2, 0, 1, 4, 3, 5).contiguous()


class Kernels:
    """Maps are [batch, channel, row, column] to PyTorch, whose current stream `gpu` takes on."""

    def __init__(self, gpu: CudaStream | None) -> None:
        self._gpu = gpu
        self.multiprocessors = gpu.multiprocessors if gpu else 0
        self.can_join = gpu is not None and gpu.shared_bytes >= SHARED_BYTES
        self._plugins: dict[tuple[object, ...], KernelModule] = {}

    def suit(self, x: Tensor) -> bool:
        packed = x.is_contiguous(memory_format=torch.channels_last)
        return self._gpu is not None and packed and x.shape[1] % 8 == 0

    def group_norm_relu(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        if not self.suit(x) or _THREADS % (octets := channels // 8):
            return torch.group_norm(x, _GROUPS, weight.flatten(), bias.flatten()).relu_()
        blocks = min(ceil(height * width * octets / (8 * _THREADS)), _MOST_BLOCKS)
        partial = x.new_empty((batch, _GROUPS, blocks, 2), dtype=torch.float32)
        result, plugin = torch.empty_like(x), self._plugin(x)
        summing = kernel_arguments(x, height * width, octets, partial)
        plugin.step("sum_groups", (blocks, batch), _THREADS, *summing)()
        scaling = kernel_arguments(weight, bias, result)
        plugin.step("normalise", (blocks, batch), _THREADS, *summing, *scaling)()
        return result

    def enlarge(self, x: Tensor, factors: list[float], mode: str, corners: bool) -> Tensor:
        (height, width), nearest = x.shape[2:], mode == "nearest"
        if not self.suit(x):
            resized = functional.interpolate(x, None, factors, mode, None if nearest else corners)
            return resized.contiguous(memory_format=torch.channels_last)  # 1x1 has no layout.
        size = round(width * factors[1]), round(height * factors[0])
        pairs = zip((width, height), size, strict=True)
        steps = [(old - 1) / (new - 1) if corners else old / new for old, new in pairs]
        starts = [0.0 if corners else step / 2 - (0 if nearest else 0.5) for step in steps]
        return self._map("enlarge", x, size, *size, *steps, *starts, int(nearest))

    def max_pool(self, x: Tensor, *window: Any) -> Tensor:
        if not self.suit(x) or window != ([3, 3], [2, 2], [1, 1], [1, 1]):
            return torch.max_pool2d(x, *window)
        return self._map("max_pool", x, (ceil(x.shape[3] / 2), ceil(x.shape[2] / 2)))

    def stem(self, x: Tensor, weights: Tensor, bias: Tensor) -> Tensor | None:
        """None if the kernel does not suit the images."""
        batch, _, height, width = x.shape
        packed = x.is_contiguous(memory_format=torch.channels_last)
        if not (self._gpu and packed and x.dtype == torch.float16 and width % 2 == 0):
            return None
        result = x.new_empty((batch, ceil(height / 4), ceil(width / 4), 64))
        blocks = ceil(result.shape[2] / _STEM_TILE[0]), ceil(result.shape[1] / _STEM_TILE[1]), batch
        arguments = kernel_arguments(x, width, height, weights, bias, result)
        self._plugin(x, "stem").step("stem", blocks, _THREADS, *arguments)()
        return result.permute(0, 3, 1, 2)

    def junction(self, narrow: Tensor, shortcut: Tensor, *parameters: Tensor) -> Tensor:
        """Takes `junction_weights` and two biases. See torch_junction.py."""
        maps = [x.permute(0, 2, 3, 1).contiguous() for x in (narrow, shortcut)]
        assert maps[0].shape[:3] == maps[1].shape[:3]
        next_width, projects = len(parameters[2]), int(shortcut.shape == narrow.shape)
        both = narrow.new_empty((4 + next_width // 64, *maps[0].shape))
        arguments = kernel_arguments(*maps, narrow[:, 0].numel(), *parameters, both, both[4])
        plugin = self._plugin(narrow, "junction", NEXT_WIDTH=next_width, PROJECTS=projects)
        size = parameters[0].nbytes
        plugin.step("junction", self.multiprocessors, _THREADS, *arguments, shared_bytes=size)()
        return both

    def sum_taps(
        self,
        taps: Tensor,
        factor: int,
        dilation: int,
        bias: Tensor | None,
        relu: bool,
        residual: Tensor | None = None,
    ) -> Tensor:
        """See torch_taps.py. With an enlargement, there is no dilation."""
        (batch, channels, height, width), outputs = taps.shape, taps.shape[1] // 9
        if not self.suit(taps):
            enlarged = functional.interpolate(taps, None, factor, "bilinear", align_corners=True)
            picks = torch.eye(channels).to(taps).view(channels, 3, 3, outputs).permute(3, 0, 1, 2)
            summed = torch.conv2d(enlarged, picks, bias, 1, dilation, dilation)
            summed = summed if residual is None else summed + residual
            return summed.relu() if relu else summed
        result = taps.new_empty((batch, factor * height, factor * width, outputs))
        added = None if residual is None else residual.permute(0, 2, 3, 1).contiguous()
        sizes, plugin = (width, height, outputs // 8, max(factor, dilation)), self._plugin(taps)
        arguments = kernel_arguments(taps, *sizes, bias, added, int(relu), result)
        if factor == 1:
            plugin.over("sum_taps", result[0].numel() // 8, batch, *arguments)()
        else:
            tiles = ceil(factor * width / _TAPS_TILE[0]) * ceil(outputs / 8 / _TAPS_TILE[1])
            grid = tiles, factor * height, batch
            plugin.step("sum_enlarged_taps", grid, _TAPS_TILE[::-1], *arguments)()
        return result.permute(0, 3, 1, 2)

    def add_bias(self, x: Tensor, bias: Tensor, out: Tensor | None = None) -> Tensor:
        """In place, or into `out`, which is [batch, row, column, channel]."""
        result = x if out is None else out.permute(0, 3, 1, 2)
        if not self.suit(x):
            return torch.add(x, bias[:, None, None], out=result)
        arguments = kernel_arguments(x, bias, size := x.numel() // 8, len(bias) // 8, result)
        self._plugin(x).over("add_bias", size, 1, *arguments)()
        return result

    def multiply(self, x: Tensor, gate: Tensor) -> Tensor:
        by_channel = x.dim() == 4 and gate.shape == (*x.shape[:2], 1, 1) and gate.dtype == x.dtype
        if not (by_channel and gate.is_contiguous() and self.suit(x)):
            return x * gate
        result, size = torch.empty_like(x), x[0].numel() // 8
        arguments = kernel_arguments(x, gate, size, x.shape[1] // 8, result)
        self._plugin(x).over("gate", size, len(x), *arguments)()
        return result

    def _map(self, name: str, x: Tensor, size: tuple[int, int], *settings: float) -> Tensor:
        batch, channels, height, width = x.shape
        result = x.new_empty((batch, *size[::-1], channels))
        arguments = kernel_arguments(x, width, height, channels // 8, *settings, result)
        self._plugin(x).over(name, result[0].numel() // 8, batch, *arguments)()
        return result.permute(0, 3, 1, 2)

    def _plugin(self, x: Tensor, name: str = "dense", **constants: int) -> KernelModule:
        assert self._gpu
        self._gpu.use_stream(torch.cuda.current_stream().cuda_stream)
        constants["FULL_PRECISION"] = int(x.dtype == torch.float32)
        if (key := (name, *constants.values())) not in self._plugins:
            self._plugins[key] = self._gpu.kernels(name, **constants)
        return self._plugins[key]
