"""Faster R-CNN with torchvision's key names, as two stages."""

from typing import Any

import torch
from torch import Tensor, nn

from bev_perception.instances.config import InstanceConfig
from bev_perception.instances.pytorch.pyramid import backbone, for_bgr, pyramid
from bev_perception.networks.layers import conv, named, padded, pointwise
from bev_perception.ops.regions.roi_align import BINS


class FasterRcnn(nn.Module):
    def __init__(self, config: InstanceConfig) -> None:
        super().__init__()
        self.config, width, body = config, config.pyramid_channels, backbone(config)
        fpn = named(
            inner_blocks=nn.ModuleList(
                nn.Sequential(conv(c, width, 1, bias=True)) for c in body.channels
            ),
            layer_blocks=nn.ModuleList(
                nn.Sequential(conv(width, width, 3, bias=True)) for _ in range(4)
            ),
        )
        self.backbone: Any = named(body=body, fpn=fpn)
        head = named(
            conv=nn.Sequential(nn.Sequential(conv(width, width, 3, bias=True), nn.ReLU())),
            cls_logits=conv(width, 3, 1, bias=True),
            bbox_pred=conv(width, 12, 1, bias=True),
        )
        self.rpn: Any = named(head=head)
        hidden, classes = 4 * width, len(config.classes) + 1
        self.roi_heads: Any = named(
            box_head=named(fc6=nn.Linear(width * BINS**2, hidden), fc7=nn.Linear(hidden, hidden)),
            box_predictor=named(
                cls_score=nn.Linear(hidden, classes), bbox_pred=nn.Linear(hidden, 4 * classes)
            ),
        )


def _side_by_side(*layers: Any) -> nn.Conv2d:
    weights, biases = [each.weight.flatten(1) for each in layers], [each.bias for each in layers]
    return padded(pointwise(torch.cat(weights), torch.cat(biases)))


class FeaturesStage(nn.Module):
    """The pyramid's levels, and then the maps that ops/propose.py takes."""

    def __init__(self, network: FasterRcnn) -> None:
        super().__init__()
        self.body, self.fpn = for_bgr(network.backbone.body), network.backbone.fpn
        shared, *outputs = network.rpn.head
        self.head = nn.Sequential(shared, _side_by_side(*outputs))

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = pyramid(self.body(images), *self.fpn)
        return [*levels, *map(self.head, [*levels, torch.max_pool2d(levels[-1], 1, 2)])]


class RegionsStage(nn.Module):
    """From ops/roi_align.py to ops/class_boxes.py."""

    def __init__(self, network: FasterRcnn) -> None:
        super().__init__()
        (first, second), outputs = network.roi_heads
        channels_last = first.weight.unflatten(1, (-1, BINS**2)).transpose(1, 2).flatten(1)
        self.layers = nn.Sequential(
            pointwise(channels_last, first.bias),
            nn.ReLU(),
            pointwise(second.weight, second.bias),
            nn.ReLU(),
            _side_by_side(*outputs),
        )

    def forward(self, pooled: Tensor) -> list[Tensor]:
        return [self.layers(pooled)]
