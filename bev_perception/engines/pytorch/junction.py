"""The layout of junction.cu's weights and results.

A junction is where two of ResNet's first bottlenecks meet. The kernel runs the widening 1x1
convolution that ends one and the narrowing 1x1 convolution that starts the next.
"""

import torch
from torch import Tensor

NARROW_CHANNELS = 64
WIDE_CHANNELS = 256
WIDENING_SHAPE = (WIDE_CHANNELS, NARROW_CHANNELS, 1, 1)
"""The shape of the weights that the kernel takes for the first convolution."""
NARROWING_SHAPES = ((64, WIDE_CHANNELS, 1, 1), (128, WIDE_CHANNELS, 1, 1))
"""The shapes of the weights that the kernel takes for the second convolution."""
SHARED_BYTES = 96 * 1024
"""The most shared memory that a junction's weights take. Later bottlenecks' would not fit."""
WIDE_SLABS = WIDE_CHANNELS // NARROW_CHANNELS
"""The size of the wide map, in slabs. A slab is as large as the narrow map that comes in."""


def junction_weights(*weights: Tensor) -> Tensor:
    """Pack the weights of 1x1 convolutions, in the order in which a warp's lanes read them."""
    packed = []
    for weight in weights:
        # Outputs and inputs both go in blocks of 32, and the outputs of a block are 4 x 4 x 2.
        blocks = weight.reshape(len(weight) // 32, 4, 4, 2, -1, 32)
        packed.append(blocks.permute(0, 4, 2, 1, 3, 5).flatten())
    return torch.cat(packed)


def wide_map(both: Tensor) -> Tensor:
    """Return the first convolution's output, as a view of what `Kernels.junction` gives."""
    return _as_map(both[:WIDE_SLABS])


def next_map(both: Tensor) -> Tensor:
    """Return the second convolution's output, as a view of what `Kernels.junction` gives."""
    return _as_map(both[WIDE_SLABS:])


def _as_map(slabs: Tensor) -> Tensor:
    """View the memory of adjacent slabs as one map with its channels last."""
    _, batch, height, width, _ = slabs.shape
    return slabs.view(batch, height, width, -1).permute(0, 3, 1, 2)
