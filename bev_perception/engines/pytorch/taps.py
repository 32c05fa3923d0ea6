"""A 3x3 convolution by taps: one matrix product for all nine, and then a sum over neighbours.

A tap is one of the nine places of the window. The product applies every tap at every pixel, and
`Kernels.sum_taps` gives each pixel the sum of what its neighbours made for it.

cuDNN is slow with few output channels, and on small maps of many channels. After an enlargement,
the product needs only the small map.
"""

import torch
from torch import Tensor

from bev_perception.engines.pytorch.convolution import Window, convolve_add_relu
from bev_perception.engines.pytorch.kernels import OCTET, TAPS, Kernels

_MANY_CHANNELS = 160
"""The fewest input channels with which a small map goes by taps."""
_FEW_VALUES = 5200
"""The output values for each multiprocessor below which cuDNN leaves most of them idle."""


def quicker_by_taps(window: Window, weight: Tensor, factor: int) -> bool:
    """Return whether a convolution is quicker by taps on a map of any size.

    `factor` is that of the enlargement before it, or 1 if there is none.
    """
    if not _can_go_by_taps(window, weight):
        return False
    if factor != 1 and window.dilation[0] != 1:  # No kernel both enlarges and dilates.
        return False
    # The product may be up to twice as large as the map that the convolution would have read.
    outputs, inputs = weight.shape[:2]
    return TAPS * outputs <= 2 * inputs * factor**2


def _can_go_by_taps(window: Window, weight: Tensor) -> bool:
    """Return whether a convolution is 3x3, keeps the map's size and fills whole octets."""
    return (
        weight.shape[2:] == (3, 3)
        and window.stride == [1, 1]
        and window.groups == 1
        and len({*window.padding, *window.dilation}) == 1
        and len(weight) % OCTET == 0
    )


def _tap_weights(weight: Tensor) -> Tensor:
    """Return a convolution's weights as a matrix from its inputs to each tap's outputs."""
    return weight.permute(2, 3, 0, 1).flatten(0, 2).contiguous().T


def _apply_taps(x: Tensor, tap_weights: Tensor) -> Tensor:
    """Return a map that holds the outputs of all nine taps at each pixel."""
    product = x.permute(0, 2, 3, 1).contiguous() @ tap_weights
    return product.permute(0, 3, 1, 2)


class RectifiedConvolution:
    """A convolution with its residual and ReLU, which chooses cuDNN or taps for each map."""

    def __init__(self, kernels: Kernels, window: Window) -> None:
        self._kernels = kernels
        self._window = window
        self._tap_weights: Tensor | None = None

    def __call__(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None
    ) -> Tensor:
        if not self._goes_by_taps(x, weight, residual):
            return convolve_add_relu(self._window, x, weight, bias, residual)
        if self._tap_weights is None:
            self._tap_weights = _tap_weights(weight)
        taps = _apply_taps(x, self._tap_weights)
        dilation = self._window.dilation[0]
        return self._kernels.sum_taps(
            taps, factor=1, dilation=dilation, bias=bias, relu=True, residual=residual
        )

    def _goes_by_taps(self, x: Tensor, weight: Tensor, residual: Tensor | None) -> bool:
        """Return whether the map is small and deep, and the kernel can run this convolution."""
        outputs, inputs = weight.shape[:2]
        is_deep = x.dtype == torch.float16 and inputs >= max(outputs, _MANY_CHANNELS)
        pixels = x[:, 0].numel()
        is_small = pixels * outputs <= _FEW_VALUES * self._kernels.multiprocessors
        # The kernel does not broadcast a residual.
        residual_fits = residual is None or residual.shape == (len(x), outputs, *x.shape[2:])
        return is_deep and is_small and residual_fits and _can_go_by_taps(self._window, weight)


class TapConvolution:
    """A convolution that always goes by taps, with the enlargement and concatenation before it.

    It convolves `x`, enlarged by `factor` from corner to corner. If a `leading` map is given, that
    map's channels come before those of the enlarged one, and cuDNN convolves them.
    """

    def __init__(self, kernels: Kernels, window: Window, factor: int, relu: bool) -> None:
        self._kernels = kernels
        self._window = window
        self._factor = factor
        self._relu = relu
        self._split_weights: tuple[Tensor, Tensor] | None = None

    def __call__(
        self, x: Tensor, leading: Tensor | None, weight: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        if self._split_weights is None:  # Only now is it known which channels are whose.
            self._split_weights = _split_weights(weight, tapped_channels=x.shape[1])
        leading_weight, tap_weights = self._split_weights
        taps = _apply_taps(x, tap_weights)
        dilation = self._window.dilation[0]
        if leading is None:
            return self._kernels.sum_taps(taps, self._factor, dilation, bias, self._relu)
        assert self._relu
        summed = self._kernels.sum_taps(taps, self._factor, dilation, bias=None, relu=False)
        return convolve_add_relu(self._window, leading, leading_weight, bias, residual=summed)


def _split_weights(weight: Tensor, tapped_channels: int) -> tuple[Tensor, Tensor]:
    """Return the weights of the leading input channels for cuDNN, and of the others as taps."""
    leading_channels = weight.shape[1] - tapped_channels
    leading, tapped = weight.split([leading_channels, tapped_channels], dim=1)
    channels_last = leading.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
    return channels_last, _tap_weights(tapped)
