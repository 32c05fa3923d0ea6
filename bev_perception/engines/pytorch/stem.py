"""ResNet's stem, which is its first convolution, ReLU and pooling, as one call of stem.cu."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

from bev_perception.engines.pytorch.convolution import Attributes, Window
from bev_perception.engines.pytorch.kernels import Kernels


def is_stem(weight: Tensor, convolution: Attributes, pooling: Attributes) -> bool:
    """Return whether a convolution and the pooling after it are those that stem.cu computes."""
    return (
        weight.shape == (64, 3, 7, 7)
        and _halves(Window.of(convolution), padding=3)
        and pooling["kernel_shape"] == [3, 3]
        and _halves(Window.of(pooling), padding=1)
    )


def _halves(window: Window, padding: int) -> bool:
    """Return whether the window has a stride of two, that padding and no dilation."""
    return (
        window.stride == [2, 2]
        and window.padding == [padding, padding]
        and window.dilation == [1, 1]
    )


def stem_weights(weight: Tensor) -> Tensor:
    """Pack the [64, 3, 7, 7] weights, in the order in which a warp's lanes read them."""
    window_rows = weight.permute(0, 2, 3, 1).flatten(2)
    # With a zero before them, a row's 21 values are 11 pairs.
    paired = functional.pad(window_rows, (1, 0)).flatten(1)
    # With six zeros after them, a window's 154 values are 10 steps of 16.
    steps = functional.pad(paired, (0, 6)).view(8, 8, 10, 2, 4, 2)
    return steps.permute(2, 0, 1, 4, 3, 5).contiguous()


def run_stem(
    kernels: Kernels,
    convolve_relu: Callable[..., Tensor],
    pool: Callable[..., Tensor],
    images: Tensor,
    weight: Tensor,
    bias: Tensor,
    packed_weights: Tensor,
) -> Tensor:
    """Run the stem with its kernel, or layer by layer if the kernel does not suit the images."""
    pooled = kernels.stem(images, packed_weights, bias)
    if pooled is not None:
        return pooled
    return pool(convolve_relu(images, weight, bias, None))
