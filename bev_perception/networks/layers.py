"""The convolution blocks that the networks share. `inputs` and `outputs` count channels."""

from collections import OrderedDict
from copy import deepcopy

from torch import Tensor, nn
from torch.nn import functional

_TENSOR_CORE_CHANNELS = 8
"""The multiple of channels that tensor cores want."""


def conv(
    inputs: int,
    outputs: int,
    kernel: int,
    stride: int = 1,
    dilation: int = 1,
    *,
    bias: bool = False,
) -> nn.Conv2d:
    """Return a convolution that is padded so that only its stride changes the map's size."""
    padding = dilation * (kernel // 2)
    return nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=bias)


def pointwise(weight: Tensor, bias: Tensor | None = None) -> nn.Conv2d:
    """Return a 1x1 convolution with this bias and these [output, input] weights."""
    outputs, inputs = weight.shape[:2]
    layer = nn.Conv2d(inputs, outputs, 1, bias=bias is not None)
    layer.weight = nn.Parameter(weight.flatten(1)[..., None, None].contiguous())
    if bias is not None:
        layer.bias = nn.Parameter(bias)
    return layer


def padded(layer: nn.Conv2d, inputs: int = 0) -> nn.Conv2d:
    """Return a copy with at least that many inputs, and with channels in eights for tensor cores.

    The added channels come last, and their weights are zero.
    """
    in_channels = _rounded_up(max(inputs, layer.in_channels))
    out_channels = _rounded_up(layer.out_channels)
    added_inputs = in_channels - layer.in_channels
    added_outputs = out_channels - layer.out_channels

    wider = deepcopy(layer)
    padding = (0, 0, 0, 0, 0, added_inputs, 0, added_outputs)  # It starts from the last axis.
    wider.weight = nn.Parameter(functional.pad(layer.weight, padding))
    if layer.bias is not None:
        wider.bias = nn.Parameter(functional.pad(layer.bias, (0, added_outputs)))
    wider.out_channels, wider.in_channels = wider.weight.shape[:2]
    return wider


def _rounded_up(channels: int) -> int:
    shortfall = -channels % _TENSOR_CORE_CHANNELS
    return channels + shortfall


def named(**layers: nn.Module) -> nn.Sequential:
    """Return a sequence whose layers have the names that checkpoints give them."""
    return nn.Sequential(OrderedDict(layers))


def norm_relu(convolution: nn.Conv2d) -> list[nn.Module]:
    """Return the convolution, followed by a batch norm and a ReLU."""
    return [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU()]


def conv_module(inputs: int, outputs: int) -> nn.Sequential:
    """Return a 3x3 convolution, a batch norm and a ReLU, named `conv`, `bn` and `relu`."""
    return named(conv=conv(inputs, outputs, 3), bn=nn.BatchNorm2d(outputs), relu=nn.ReLU())


class BasicBlock(nn.Module):
    """ResNet's block of two 3x3 convolutions. `downsample` fits the shortcut to their output."""

    def __init__(
        self, inputs: int, outputs: int, stride: int = 1, downsample: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.conv1 = conv(inputs, outputs, 3, stride)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = conv(outputs, outputs, 3)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity() if downsample is None else downsample

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu()
        y = self.bn2(self.conv2(y))
        y = y + self.downsample(x)
        return y.relu()
