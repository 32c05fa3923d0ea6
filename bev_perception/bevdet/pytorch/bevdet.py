"""The learned parts of BEVDet, with the official key names, as three stages."""

from copy import deepcopy

from torch import Tensor, nn

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.pytorch.bev_encoder import (
    BevNeck,
    BevResNet,
    CenterHead,
    MergedCenterHead,
)
from bev_perception.bevdet.pytorch.depth_net import CameraAwareDepthNet, ImageNeck, PlainDepthNet
from bev_perception.networks.layers import named
from bev_perception.networks.resnet import ResNet


class BevDet(nn.Module):
    """BEVDet's weights. It has no `forward`, since operators run between its stages."""

    def __init__(self, config: BevDetConfig) -> None:
        super().__init__()
        self.config = config

        self.img_backbone = ResNet(config.backbone_blocks, config.backbone_channels)
        self.img_neck = ImageNeck(self.img_backbone.channels[2:], config.neck_channels)
        depth_net = CameraAwareDepthNet(config) if config.camera_aware else PlainDepthNet(config)
        self.img_view_transformer = named(depth_net=depth_net)

        channels = config.bev_channels
        if config.past_frames:
            self.pre_process_net = BevResNet([channels, channels], stride=1)

        stacked_channels = channels * (1 + config.past_frames)
        widths = config.bev_encoder_channels or (2 * channels, 4 * channels, 8 * channels)
        fine_width, _, coarse_width = widths
        self.img_bev_encoder_backbone = BevResNet([stacked_channels, *widths], stride=2)
        self.img_bev_encoder_neck = BevNeck(fine_width + coarse_width, config.bev_neck_channels)
        self.pts_bbox_head = CenterHead(
            config.bev_neck_channels, config.head_channels, len(config.classes)
        )

    def for_export(self) -> nn.Module:
        """Return a copy for inference, which computes the same with fewer layers."""
        copy = deepcopy(self)
        copy.add_module("pts_bbox_head", MergedCenterHead(copy.pts_bbox_head))
        return copy.eval()

    def image_stage(self, images: Tensor, descriptors: Tensor | None = None) -> tuple[Tensor, ...]:
        """Return each view's depth logits and context."""
        _, _, fine, coarse = self.img_backbone(images)
        features = self.img_neck(fine, coarse)
        depth_net = self.img_view_transformer[0]
        return depth_net(features, descriptors)

    def pre_process_stage(self, pooled: Tensor) -> tuple[Tensor, ...]:
        """Return the one map of BEV features that a temporal model saves of a frame."""
        return tuple(self.pre_process_net(pooled))

    def bev_stage(self, stacked: Tensor) -> tuple[Tensor, ...]:
        """Return the heatmap's logits and the regression."""
        fine, _, coarse = self.img_bev_encoder_backbone(stacked)
        features = self.img_bev_encoder_neck(fine, coarse)
        return self.pts_bbox_head(features)
