"""ResNet, with torchvision's key names."""

from collections.abc import Sequence

from torch import Tensor, nn

from bev_perception.networks.layers import conv


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        outputs = 4 * width
        self.conv1, self.bn1 = conv(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = conv(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = conv(width, outputs, 1), nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if inputs != outputs:
            self.downsample = nn.Sequential(
                conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)
            )

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()
        return (self.bn3(self.conv3(narrow)) + self.downsample(x)).relu()


def _layer(inputs: int, width: int, blocks: int, stride: int) -> nn.Sequential:
    rest = (Bottleneck(4 * width, width, 1) for _ in range(blocks - 1))
    return nn.Sequential(Bottleneck(inputs, width, stride), *rest)


class ResNet(nn.Module):
    def __init__(self, blocks: Sequence[int], width: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(3, width, 7, 2), nn.BatchNorm2d(width)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = _layer(width, width, blocks[0], 1)
        self.layer2 = _layer(4 * width, 2 * width, blocks[1], 2)
        self.layer3 = _layer(8 * width, 4 * width, blocks[2], 2)
        self.layer4 = _layer(16 * width, 8 * width, blocks[3], 2)
        self.channels = [4 * width, 8 * width, 16 * width, 32 * width]

    def forward(self, images: Tensor) -> list[Tensor]:
        """The features at strides 4, 8, 16 and 32."""
        levels = [self.maxpool(self.bn1(self.conv1(images)).relu())]
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            levels.append(layer(levels[-1]))
        return levels[1:]
