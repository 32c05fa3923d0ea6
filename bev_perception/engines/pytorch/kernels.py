"""The torch engine's own kernels, for layers that PyTorch runs slowly on channels-last maps.

They are in dense.cu, stem.cu and junction.cu. Those of dense.cu take eight adjacent channels, which
are called an octet, in each thread.
"""

from __future__ import annotations

from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.engines.pytorch.junction import NARROW_CHANNELS, SHARED_BYTES, WIDE_SLABS

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream, KernelModule

# The kernel files assume these sizes.
OCTET = 8
TAPS = 9
_THREADS = 256
_NORM_GROUPS = 32
_STEM_CHANNELS = 64
_STEM_STRIDE = 4
_STEM_TILE_COLUMNS = 7
_STEM_TILE_ROWS = 8
_TAPS_TILE_COLUMNS = 32
_TAPS_TILE_OCTETS = 8

# Group norm gives each thread about this many octets, until an example has the most blocks.
_NORM_OCTETS_PER_THREAD = 8
_MOST_NORM_BLOCKS = 256


class _Address(NamedTuple):
    """A tensor's memory, in the form in which a kernel launch takes a buffer."""

    pointer: int


def kernel_arguments(*arguments: Any) -> list[Any]:
    """Return the arguments of a kernel launch, with each tensor replaced by its address."""
    return [_Address(value.data_ptr()) if torch.is_tensor(value) else value for value in arguments]


def group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Normalise a map in 32 groups of channels, with PyTorch's own kernel."""
    return torch.group_norm(x, _NORM_GROUPS, weight.flatten(), bias.flatten())


class Kernels:
    """Layers that launch a kernel on PyTorch's current stream.

    Maps are indexed as [batch, channel, row, column]. The layers of dense.cu leave to PyTorch any
    map that does not suit their kernel, and every map if there is no GPU.
    """

    def __init__(self, gpu: CudaStream | None) -> None:
        """Take over `gpu`, which is switched to PyTorch's current stream before each launch."""
        self._gpu = gpu
        self.multiprocessors = gpu.multiprocessors if gpu else 0
        self.can_run_junctions = gpu is not None and gpu.shared_bytes >= SHARED_BYTES
        self._modules: dict[tuple[object, ...], KernelModule] = {}

    def group_norm_relu(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Normalise a map in 32 groups of channels, and rectify it."""
        batch, channels, height, width = x.shape
        pixels = height * width
        octets = channels // OCTET
        if not self._suits(x) or _THREADS % octets != 0:
            return group_norm(x, weight, bias).relu_()

        wanted_blocks = ceil(pixels * octets / (_NORM_OCTETS_PER_THREAD * _THREADS))
        blocks = min(wanted_blocks, _MOST_NORM_BLOCKS)
        partial_sums = x.new_empty((batch, _NORM_GROUPS, blocks, 2), dtype=torch.float32)
        result = torch.empty_like(x)
        module = self._module(x)
        arguments = kernel_arguments(x, pixels, octets, partial_sums)
        module.step("sum_groups", (blocks, batch), _THREADS, *arguments)()
        arguments = kernel_arguments(x, pixels, octets, partial_sums, weight, bias, result)
        module.step("normalise", (blocks, batch), _THREADS, *arguments)()
        return result

    def enlarge(self, x: Tensor, factors: list[float], mode: str, align_corners: bool) -> Tensor:
        """Enlarge a map by a factor down and one across. `mode` is "nearest" or "bilinear"."""
        nearest = mode == "nearest"
        if not self._suits(x):
            resized = functional.interpolate(
                x, None, factors, mode, align_corners=None if nearest else align_corners
            )
            # A 1x1 map has no layout for the result to inherit.
            return resized.contiguous(memory_format=torch.channels_last)

        height, width = x.shape[2:]
        new_width = round(width * factors[1])
        new_height = round(height * factors[0])
        step_x, start_x = _sampling(width, new_width, nearest, align_corners)
        step_y, start_y = _sampling(height, new_height, nearest, align_corners)
        settings = (new_width, new_height, step_x, step_y, start_x, start_y, int(nearest))
        return self._resample("enlarge", x, new_width, new_height, *settings)

    def max_pool(
        self, x: Tensor, size: list[int], stride: list[int], padding: list[int], dilation: list[int]
    ) -> Tensor:
        """Pool a map. Only ResNet's pooling, which is 3x3 with a stride of two, has a kernel."""
        is_resnets = (size, stride, padding, dilation) == ([3, 3], [2, 2], [1, 1], [1, 1])
        if not (self._suits(x) and is_resnets):
            return torch.max_pool2d(x, size, stride, padding, dilation)
        height, width = x.shape[2:]
        return self._resample("max_pool", x, ceil(width / 2), ceil(height / 2))

    def stem(self, images: Tensor, packed_weights: Tensor, bias: Tensor) -> Tensor | None:
        """Run ResNet's stem with its `stem_weights`. Return None if the images do not suit it."""
        batch, _, height, width = images.shape
        if not (self._gpu and _has_channels_last(images)):
            return None
        if images.dtype != torch.float16 or width % 2 != 0:
            return None

        rows = ceil(height / _STEM_STRIDE)
        columns = ceil(width / _STEM_STRIDE)
        result = images.new_empty((batch, rows, columns, _STEM_CHANNELS))
        blocks = (ceil(columns / _STEM_TILE_COLUMNS), ceil(rows / _STEM_TILE_ROWS), batch)
        arguments = kernel_arguments(images, width, height, packed_weights, bias, result)
        self._module(images, "stem").step("stem", blocks, _THREADS, *arguments)()
        return result.permute(0, 3, 1, 2)

    def junction(
        self,
        narrow: Tensor,
        shortcut: Tensor,
        packed_weights: Tensor,
        bias: Tensor,
        next_bias: Tensor,
    ) -> Tensor:
        """Run a junction with its `junction_weights`, and return both of its maps in one tensor.

        `wide_map` and `next_map` take them apart. A shortcut that is as narrow as `narrow` is
        projected by a convolution, whose weights are among the packed ones.
        """
        narrow_pixels = narrow.permute(0, 2, 3, 1).contiguous()
        shortcut_pixels = shortcut.permute(0, 2, 3, 1).contiguous()
        assert narrow_pixels.shape[:3] == shortcut_pixels.shape[:3]
        pixels = narrow[:, 0].numel()
        next_width = len(next_bias)
        projects = shortcut.shape == narrow.shape

        slabs = WIDE_SLABS + next_width // NARROW_CHANNELS
        both = narrow.new_empty((slabs, *narrow_pixels.shape))
        inputs = (narrow_pixels, shortcut_pixels, pixels, packed_weights, bias, next_bias)
        arguments = kernel_arguments(*inputs, both, both[WIDE_SLABS])
        module = self._module(narrow, "junction", NEXT_WIDTH=next_width, PROJECTS=int(projects))
        blocks = self.multiprocessors
        module.step("junction", blocks, _THREADS, *arguments, shared_bytes=packed_weights.nbytes)()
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
        """End a convolution by taps (see taps.py), on a map that is first enlarged by `factor`.

        With an enlargement, there is no dilation.
        """
        if not self._suits(taps):
            return _sum_taps_with_pytorch(taps, factor, dilation, bias, relu, residual)

        batch, channels, height, width = taps.shape
        outputs = channels // TAPS
        result = taps.new_empty((batch, factor * height, factor * width, outputs))
        if residual is not None:
            residual = residual.permute(0, 2, 3, 1).contiguous()
        # One kernel takes the dilation where the other takes the factor.
        spacing = max(factor, dilation)
        arguments = kernel_arguments(
            taps, width, height, outputs // OCTET, spacing, bias, residual, int(relu), result
        )
        module = self._module(taps)
        if factor == 1:
            module.over("sum_taps", result[0].numel() // OCTET, batch, *arguments)()
        else:
            column_tiles = ceil(factor * width / _TAPS_TILE_COLUMNS)
            channel_tiles = ceil(outputs / OCTET / _TAPS_TILE_OCTETS)
            blocks = (column_tiles * channel_tiles, factor * height, batch)
            threads = (_TAPS_TILE_OCTETS, _TAPS_TILE_COLUMNS)
            module.step("sum_enlarged_taps", blocks, threads, *arguments)()
        return result.permute(0, 3, 1, 2)

    def add_bias(self, x: Tensor, bias: Tensor, out: Tensor | None = None) -> Tensor:
        """Add a bias to a map in place, or into `out`, which is [batch, row, column, channel]."""
        result = x if out is None else out.permute(0, 3, 1, 2)
        if not self._suits(x):
            return torch.add(x, bias[:, None, None], out=result)
        total_octets = x.numel() // OCTET
        arguments = kernel_arguments(x, bias, total_octets, len(bias) // OCTET, result)
        self._module(x).over("add_bias", total_octets, 1, *arguments)()
        return result

    def multiply(self, x: Tensor, gate: Tensor) -> Tensor:
        """Multiply two tensors. Only a map with a gate for each of its channels has a kernel."""
        by_channel = x.dim() == 4 and gate.shape == (*x.shape[:2], 1, 1) and gate.dtype == x.dtype
        if not (by_channel and gate.is_contiguous() and self._suits(x)):
            return x * gate
        batch, channels = x.shape[:2]
        result = torch.empty_like(x)
        example_octets = x[0].numel() // OCTET
        arguments = kernel_arguments(x, gate, example_octets, channels // OCTET, result)
        self._module(x).over("gate", example_octets, batch, *arguments)()
        return result

    def _suits(self, x: Tensor) -> bool:
        """Return whether the kernels of dense.cu can take this map."""
        return self._gpu is not None and _has_channels_last(x) and x.shape[1] % OCTET == 0

    def _resample(
        self, kernel: str, x: Tensor, new_width: int, new_height: int, *settings: float
    ) -> Tensor:
        """Launch a kernel that makes a map of another size, with a thread for each octet of it."""
        batch, channels, height, width = x.shape
        result = x.new_empty((batch, new_height, new_width, channels))
        arguments = kernel_arguments(x, width, height, channels // OCTET, *settings, result)
        self._module(x).over(kernel, result[0].numel() // OCTET, batch, *arguments)()
        return result.permute(0, 3, 1, 2)

    def _module(self, x: Tensor, name: str = "dense", **constants: int) -> KernelModule:
        """Switch to PyTorch's current stream, and return a kernel file compiled for `x`'s type."""
        assert self._gpu
        self._gpu.use_stream(torch.cuda.current_stream().cuda_stream)
        constants["FULL_PRECISION"] = int(x.dtype == torch.float32)
        key = (name, *constants.values())
        if key not in self._modules:
            self._modules[key] = self._gpu.kernels(name, **constants)
        return self._modules[key]


def _has_channels_last(x: Tensor) -> bool:
    return x.is_contiguous(memory_format=torch.channels_last)


def _sampling(
    length: int, new_length: int, nearest: bool, align_corners: bool
) -> tuple[float, float]:
    """Return the step and start with which new pixel i lies at i * step + start in the original."""
    if align_corners:
        return (length - 1) / (new_length - 1), 0.0
    step = length / new_length
    if nearest:
        return step, step / 2
    return step, step / 2 - 0.5


def _sum_taps_with_pytorch(
    taps: Tensor,
    factor: int,
    dilation: int,
    bias: Tensor | None,
    relu: bool,
    residual: Tensor | None,
) -> Tensor:
    """Sum the taps with a convolution whose weights pick each tap from its own neighbour."""
    channels = taps.shape[1]
    enlarged = functional.interpolate(taps, None, factor, "bilinear", align_corners=True)
    identity = torch.eye(channels).to(taps)
    picks = identity.view(channels, 3, 3, channels // TAPS).permute(3, 0, 1, 2)
    summed = torch.conv2d(enlarged, picks, bias, stride=1, padding=dilation, dilation=dilation)
    if residual is not None:
        summed = summed + residual
    return summed.relu() if relu else summed
