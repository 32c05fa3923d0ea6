"""The convolution blocks that the networks share."""

from collections import OrderedDict

from torch import Tensor, nn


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
