"""ResNet, with torchvision's key names."""

from collections.abc import Sequence

from torch import Tensor, nn

from bev_perception.networks.layers import BasicBlock, conv


class Bottleneck(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, stride: int, downsample: nn.Module | None
    ) -> None:
        super().__init__()
        width = outputs // 4
        self.conv1, self.bn1 = conv(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = conv(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = conv(width, outputs, 1), nn.BatchNorm2d(outputs)
        self.downsample = downsample or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()
        return (self.bn3(self.conv3(narrow)) + self.downsample(x)).relu()


def _layer(inputs: int, outputs: int, blocks: int, stride: int, basic: bool) -> nn.Sequential:
    block, downsample = BasicBlock if basic else Bottleneck, None
    if inputs != outputs:
        downsample = nn.Sequential(conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))
    rest = (block(outputs, outputs, 1, None) for _ in range(blocks - 1))
    return nn.Sequential(block(inputs, outputs, stride, downsample), *rest)


class ResNet(nn.Module):
    def __init__(
        self,
        blocks: Sequence[int],
        width: int,
        *,
        basic: bool = False,
        strides: Sequence[int] = (1, 2, 2, 2),
    ) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(3, width, 7, 2), nn.BatchNorm2d(width)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.channels = [(width if basic else 4 * width) << level for level in range(4)]
        shapes = zip([width, *self.channels], self.channels, blocks, strides, strict=False)
        self.layer1, self.layer2, self.layer3, self.layer4 = (_layer(*s, basic) for s in shapes)

    def forward(self, images: Tensor) -> list[Tensor]:
        """The features of each layer."""
        levels = [self.maxpool(self.bn1(self.conv1(images)).relu())]
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            levels.append(layer(levels[-1]))
        return levels[1:]
