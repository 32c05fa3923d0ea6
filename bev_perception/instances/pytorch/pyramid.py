"""The feature pyramid that both 2D models put on a ResNet."""

from collections.abc import Iterable, Sequence
from copy import deepcopy

from torch import Tensor, nn
from torch.nn import functional

from bev_perception.instances.config import InstanceConfig
from bev_perception.networks.resnet import ResNet


def backbone(config: InstanceConfig) -> ResNet:
    network = ResNet(config.backbone_blocks, config.backbone_channels, basic=config.basic_blocks)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eps = max(config.norm_epsilon, 1e-30)  # PyTorch refuses zero.
    return network


def for_bgr(network: ResNet) -> ResNet:
    """A copy that takes the preprocessing operator's order of channels."""
    copy = deepcopy(network)
    copy.conv1.weight.data = copy.conv1.weight.data.flip(1)
    return copy


def pyramid(
    features: Sequence[Tensor], laterals: Iterable[nn.Module], outputs: Iterable[nn.Module]
) -> list[Tensor]:
    """The levels at strides 4 to 32."""
    levels = [lateral(x) for lateral, x in zip(laterals, features, strict=True)]
    for index in reversed(range(len(levels) - 1)):
        levels[index] = levels[index] + functional.interpolate(levels[index + 1], scale_factor=2)
    return [output(x) for output, x in zip(outputs, levels, strict=True)]
