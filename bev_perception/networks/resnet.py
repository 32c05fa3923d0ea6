"""ResNet, with torchvision's key names."""

from collections.abc import Sequence

from torch import Tensor, nn

from bev_perception.networks.layers import BasicBlock, conv

_EXPANSION = 4
"""The ratio of a bottleneck's output channels to those inside it."""


class Bottleneck(nn.Module):
    """ResNet's block that narrows the map, convolves it 3x3, and widens it again."""

    def __init__(
        self, inputs: int, outputs: int, stride: int, downsample: nn.Module | None
    ) -> None:
        super().__init__()
        width = outputs // _EXPANSION
        self.conv1 = conv(inputs, width, 1)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = conv(width, width, 3, stride)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3 = conv(width, outputs, 1)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity() if downsample is None else downsample

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu()
        y = self.bn2(self.conv2(y)).relu()
        y = self.bn3(self.conv3(y))
        y = y + self.downsample(x)
        return y.relu()


def _layer(inputs: int, outputs: int, blocks: int, stride: int, basic: bool) -> nn.Sequential:
    """Return one of ResNet's four layers. Only its first block changes the size and channels."""
    block_type = BasicBlock if basic else Bottleneck
    downsample = None
    if inputs != outputs:
        downsample = nn.Sequential(conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))
    first = block_type(inputs, outputs, stride, downsample)
    others = [block_type(outputs, outputs, stride=1, downsample=None) for _ in range(blocks - 1)]
    return nn.Sequential(first, *others)


class ResNet(nn.Module):
    """A ResNet without its classifier.

    `blocks` and `strides` have an entry for each of the four layers, and `width` is the number of
    channels in the stem. The blocks are bottlenecks, unless `basic` is set.
    """

    def __init__(
        self,
        blocks: Sequence[int],
        width: int,
        *,
        basic: bool = False,
        strides: Sequence[int] = (1, 2, 2, 2),
    ) -> None:
        super().__init__()
        self.conv1 = conv(3, width, 7, stride=2)
        self.bn1 = nn.BatchNorm2d(width)
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)

        first_channels = width if basic else _EXPANSION * width
        channels = [first_channels * 2**level for level in range(4)]
        self.channels = channels
        """The number of output channels of each layer."""
        self.layer1 = _layer(width, channels[0], blocks[0], strides[0], basic)
        self.layer2 = _layer(channels[0], channels[1], blocks[1], strides[1], basic)
        self.layer3 = _layer(channels[1], channels[2], blocks[2], strides[2], basic)
        self.layer4 = _layer(channels[2], channels[3], blocks[3], strides[3], basic)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the features of each of the four layers."""
        x = self.bn1(self.conv1(images)).relu()
        x = self.maxpool(x)
        features = []
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = layer(x)
            features.append(x)
        return features
