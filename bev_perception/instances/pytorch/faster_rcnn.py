"""Faster R-CNN with torchvision's key names, as two stages."""

from typing import Any

import torch
from torch import Tensor, nn

from bev_perception.instances.config import InstanceConfig
from bev_perception.instances.pytorch.pyramid import backbone, for_bgr, pyramid
from bev_perception.networks.layers import conv, named, padded, pointwise
from bev_perception.ops.regions.roi_align import BINS

_ANCHORS = 3
"""The number of anchors at each cell."""


class FasterRcnn(nn.Module):
    """The layers of Faster R-CNN. `FeaturesStage` and `RegionsStage` arrange them for running."""

    def __init__(self, config: InstanceConfig) -> None:
        super().__init__()
        self.config = config
        width = config.pyramid_channels

        body = backbone(config)
        laterals = [nn.Sequential(conv(inputs, width, 1, bias=True)) for inputs in body.channels]
        outputs = [nn.Sequential(conv(width, width, 3, bias=True)) for _ in body.channels]
        fpn = named(inner_blocks=nn.ModuleList(laterals), layer_blocks=nn.ModuleList(outputs))
        self.backbone: Any = named(body=body, fpn=fpn)

        anchor_head = named(
            conv=nn.Sequential(nn.Sequential(conv(width, width, 3, bias=True), nn.ReLU())),
            cls_logits=conv(width, _ANCHORS, 1, bias=True),
            bbox_pred=conv(width, 4 * _ANCHORS, 1, bias=True),
        )
        self.rpn: Any = named(head=anchor_head)

        hidden = 4 * width
        classes = len(config.classes) + 1  # Class 0 is the background.
        box_head = named(fc6=nn.Linear(width * BINS**2, hidden), fc7=nn.Linear(hidden, hidden))
        box_predictor = named(
            cls_score=nn.Linear(hidden, classes), bbox_pred=nn.Linear(hidden, 4 * classes)
        )
        self.roi_heads: Any = named(box_head=box_head, box_predictor=box_predictor)


class FeaturesStage(nn.Module):
    """The stage from images to the pyramid's levels, and then to the maps that `propose` takes."""

    def __init__(self, network: FasterRcnn) -> None:
        super().__init__()
        self.body = for_bgr(network.backbone.body)
        self.fpn = network.backbone.fpn
        head = network.rpn.head
        self.head = nn.Sequential(head.conv, _side_by_side(head.cls_logits, head.bbox_pred))

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = pyramid(self.body(images), self.fpn.inner_blocks, self.fpn.layer_blocks)
        halved_last = torch.max_pool2d(levels[-1], kernel_size=1, stride=2)
        anchor_maps = [self.head(level) for level in (*levels, halved_last)]
        return [*levels, *anchor_maps]


class RegionsStage(nn.Module):
    """The stage from the output of `roi_align` to the predictions that `class_boxes` takes."""

    def __init__(self, network: FasterRcnn) -> None:
        super().__init__()
        head = network.roi_heads.box_head
        predictor = network.roi_heads.box_predictor
        # torchvision flattens a region by channel and then by bin, and `roi_align` the other way.
        channels_last = head.fc6.weight.unflatten(1, (-1, BINS**2)).transpose(1, 2).flatten(1)
        self.layers = nn.Sequential(
            pointwise(channels_last, head.fc6.bias),
            nn.ReLU(),
            pointwise(head.fc7.weight, head.fc7.bias),
            nn.ReLU(),
            _side_by_side(predictor.cls_score, predictor.bbox_pred),
        )

    def forward(self, pooled: Tensor) -> list[Tensor]:
        return [self.layers(pooled)]


def _side_by_side(*layers: Any) -> nn.Conv2d:
    """Return one padded 1x1 convolution that gives the outputs of all these layers in turn."""
    weight = torch.cat([layer.weight.flatten(1) for layer in layers])
    bias = torch.cat([layer.bias for layer in layers])
    return padded(pointwise(weight, bias))
