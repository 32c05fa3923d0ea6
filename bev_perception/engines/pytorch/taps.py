"""A 3x3 convolution as one matrix product for its nine taps, and then a sum over neighbours.

cuDNN is slow with few output channels, and on small maps of many channels. After an enlargement,
the product needs only the small map.
"""

import torch
from torch import Tensor

from bev_perception.engines.pytorch.kernels import Kernels
from bev_perception.engines.pytorch.operators import Attributes, convolve_add_relu, window

_MANY_CHANNELS, _FEW_VALUES = 160, 5200
"""With fewer values of output for each multiprocessor, cuDNN leaves most of them idle."""


def _can_be_tapped(attributes: Attributes, weight: Tensor) -> bool:
    (stride, padding, dilation, groups), (outputs, _, *size) = window(attributes), weight.shape
    plain = (size, stride, groups) == ([3, 3], [1, 1], 1) and len({*padding, *dilation}) == 1
    return plain and outputs % 8 == 0


def quicker_by_taps(attributes: Attributes, weight: Tensor, factor: int) -> bool:
    """On a map of any size. `factor` is that of the enlargement before it, or 1."""
    outputs, inputs = weight.shape[:2]
    possible = _can_be_tapped(attributes, weight) and 1 in (factor, window(attributes)[2][0])
    return possible and 9 * outputs <= 2 * inputs * factor**2


def _tap_weights(weight: Tensor) -> Tensor:
    return weight.permute(2, 3, 0, 1).flatten(0, 2).contiguous().T


def _taps(x: Tensor, tap_weights: Tensor) -> Tensor:
    return (x.permute(0, 2, 3, 1).contiguous() @ tap_weights).permute(0, 3, 1, 2)


class RectifiedConvolution:
    """`convolve_add_relu`, by taps on the maps for which that is quicker."""

    def __init__(self, kernels: Kernels, attributes: Attributes) -> None:
        self._kernels, self._attributes = kernels, attributes
        self._weights: Tensor | None = None

    def __call__(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None
    ) -> Tensor:
        attributes, (outputs, inputs) = self._attributes, weight.shape[:2]
        deep = x.dtype == torch.float16 and inputs >= max(outputs, _MANY_CHANNELS)
        small = x[:, 0].numel() * outputs <= _FEW_VALUES * self._kernels.multiprocessors
        whole = residual is None or residual.shape == (len(x), outputs, *x.shape[2:])
        if not (deep and small and whole and _can_be_tapped(attributes, weight)):
            return convolve_add_relu(attributes)(x, weight, bias, residual)
        if self._weights is None:
            self._weights = _tap_weights(weight)
        dilation = window(attributes)[2][0]
        return self._kernels.sum_taps(_taps(x, self._weights), 1, dilation, bias, True, residual)


class TapConvolution:
    """Of `x`, enlarged from corner to corner and joined after the channels of `before`."""

    def __init__(self, kernels: Kernels, attributes: Attributes, factor: int, relu: bool) -> None:
        self._kernels, self._attributes, self._factor, self._relu = (
            kernels,
            attributes,
            factor,
            relu,
        )
        self._weights: tuple[Tensor, Tensor] | None = None

    def __call__(
        self, x: Tensor, before: Tensor | None, weight: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        if self._weights is None:  # Only now is it known which channels are whose.
            first, own = weight.split([weight.shape[1] - x.shape[1], x.shape[1]], 1)
            first = first.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
            self._weights = first, _tap_weights(own)
        taps = _taps(x, self._weights[1])
        spacing = self._factor, window(self._attributes)[2][0]
        if before is None:
            return self._kernels.sum_taps(taps, *spacing, bias, self._relu)
        assert self._relu
        summed = self._kernels.sum_taps(taps, *spacing, None, False)
        return convolve_add_relu(self._attributes)(before, self._weights[0], bias, summed)
