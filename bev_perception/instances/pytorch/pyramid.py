"""The feature pyramid that both 2D models put on a ResNet."""

from collections.abc import Iterable, Sequence
from copy import deepcopy

from torch import Tensor, nn
from torch.nn import functional

from bev_perception.instances.config import InstanceConfig
from bev_perception.networks.resnet import ResNet

_LEAST_EPSILON = 1e-30
"""This stands in for an epsilon of zero, which PyTorch's batch norm refuses."""


def backbone(config: InstanceConfig) -> ResNet:
    """Return the ResNet that the configuration describes."""
    network = ResNet(config.backbone_blocks, config.backbone_channels, basic=config.basic_blocks)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eps = max(config.norm_epsilon, _LEAST_EPSILON)
    return network


def for_bgr(network: ResNet) -> ResNet:
    """Return a copy that takes BGR, as the preprocessing operator gives it, in place of RGB."""
    copy = deepcopy(network)
    copy.conv1.weight.data = copy.conv1.weight.data.flip(1)
    return copy


def pyramid(
    features: Sequence[Tensor], laterals: Iterable[nn.Module], outputs: Iterable[nn.Module]
) -> list[Tensor]:
    """Return the levels at strides 4 to 32, from the ResNet's features at those strides.

    Each goes through its lateral convolution, has the coarser level added, and goes through its
    output convolution.
    """
    levels = [lateral(feature) for lateral, feature in zip(laterals, features, strict=True)]
    for index in reversed(range(len(levels) - 1)):
        levels[index] = levels[index] + functional.interpolate(levels[index + 1], scale_factor=2)
    return [output(level) for output, level in zip(outputs, levels, strict=True)]
