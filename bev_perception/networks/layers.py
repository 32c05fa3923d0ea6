"""The convolution blocks that the networks share."""

from collections import OrderedDict
from copy import deepcopy

from torch import Tensor, nn
from torch.nn import functional


def conv(
    inputs: int,
    outputs: int,
    kernel: int,
    stride: int = 1,
    dilation: int = 1,
    *,
    bias: bool = False,
) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=bias)


def pointwise(weight: Tensor, bias: Tensor | None = None) -> nn.Conv2d:
    layer = nn.Conv2d(weight.shape[1], len(weight), 1, bias=bias is not None)
    layer.weight = nn.Parameter(weight.flatten(1)[..., None, None].contiguous())
    layer.bias = None if bias is None else nn.Parameter(bias)
    return layer


def padded(layer: nn.Conv2d, inputs: int = 0) -> nn.Conv2d:
    """A copy with at least that many inputs, and zeros up to multiples of 8, for tensor cores."""
    inputs, copy = max(inputs, layer.in_channels), deepcopy(layer)
    rows, columns = -layer.out_channels % 8, inputs + -inputs % 8 - layer.in_channels
    copy.weight = nn.Parameter(functional.pad(layer.weight, (0, 0, 0, 0, 0, columns, 0, rows)))
    copy.bias = None if layer.bias is None else nn.Parameter(functional.pad(layer.bias, (0, rows)))
    copy.out_channels, copy.in_channels = copy.weight.shape[:2]
    return copy


def named(**layers: nn.Module) -> nn.Sequential:
    """A sequence whose layers have the names that checkpoints give them."""
    return nn.Sequential(OrderedDict(layers))


def norm_relu(convolution: nn.Conv2d) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU()]


def conv_module(inputs: int, outputs: int) -> nn.Sequential:
    return named(conv=conv(inputs, outputs, 3), bn=nn.BatchNorm2d(outputs), relu=nn.ReLU())


class BasicBlock(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, stride: int = 1, downsample: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.downsample = downsample or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()
