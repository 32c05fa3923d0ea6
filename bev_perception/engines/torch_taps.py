"""A 3x3 convolution as one matrix product for its nine taps, and then a sum over neighbours.

cuDNN is slow with few output channels. After an enlargement, the product needs only the small map.
"""

from torch import Tensor

from bev_perception.engines.torch_kernels import Kernels
from bev_perception.engines.torch_operators import Attributes, convolve_add_relu, window


def quicker_by_taps(attributes: Attributes, weight: Tensor, factor: int) -> bool:
    """`factor` is that of the enlargement before it, or 1."""
    (stride, padding, dilation, groups), (outputs, inputs, *size) = window(attributes), weight.shape
    plain = (size, stride, groups) == ([3, 3], [1, 1], 1) and len({*padding, *dilation}) == 1
    return plain and outputs % 8 == 0 and 9 * outputs <= 2 * inputs * factor**2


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
            self._weights = first, own.permute(2, 3, 0, 1).flatten(0, 2).contiguous().T
        taps = (x.permute(0, 2, 3, 1).contiguous() @ self._weights[1]).permute(0, 3, 1, 2)
        spacing = self._factor, window(self._attributes)[2][0]
        if before is None:
            return self._kernels.sum_taps(taps, *spacing, bias, self._relu)
        assert self._relu
        summed = self._kernels.sum_taps(taps, *spacing, None, False)
        return convolve_add_relu(self._attributes)(before, self._weights[0], bias, summed)
