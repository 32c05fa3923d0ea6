"""A BEVDet network with seeded weights, which costs as much to run as a trained one."""

import torch
from scipy.special import logit
from torch import Tensor, nn

from bev_perception.benchmark.stand_ins import seeded
from bev_perception.bevdet.bench.baseline import Baseline
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.geometry import RigGeometry
from bev_perception.bevdet.pytorch.bev_encoder import REGRESSED
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.sensors.frame import Frame

_SCORE = 0.1
"""The score that half of `max_boxes` cells of the example are made to exceed."""
_REGRESSION_SHRINK = 3
"""The factor by which the regression's standard deviation is made smaller than 1."""


@torch.no_grad()
def seeded_network(config: BevDetConfig, example: Frame) -> BevDet:
    """Return a network of random weights, scaled to find some hundred boxes in the example."""
    network = seeded(BevDet(config))
    baseline = Baseline(network, "cpu")
    views = baseline.views(example)
    descriptors = RigGeometry(views.values(), config).descriptors()
    _centre_camera_norm(network, torch.tensor(descriptors[0]))
    heatmap, regression = baseline.head_maps(example, views, baseline.preprocess(views))
    _scale_head(network, heatmap, regression)
    return network


def _centre_camera_norm(network: BevDet, typical: Tensor) -> None:
    """Give the norm of the camera descriptors, if there is one, statistics that suit this one."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d):
            layer.get_buffer("running_mean").copy_(typical)
            layer.get_buffer("running_var").copy_((typical.abs() + 1) ** 2)


def _scale_head(network: BevDet, heatmap: Tensor, regression: Tensor) -> None:
    """Scale and shift the last layer of each branch, given the maps that the head now gives."""
    head = network.pts_bbox_head
    for name in REGRESSED:
        for parameter in head.branch(name).get_submodule("1").parameters():
            parameter.div_(_REGRESSION_SHRINK * regression.std())

    heatmap_layer = head.branch("heatmap").get_submodule("1")
    for parameter in heatmap_layer.parameters():
        parameter.div_(heatmap.std())
    scaled_logits = (heatmap / heatmap.std()).flatten()
    least_logit = scaled_logits.topk(network.config.max_boxes // 2).values[-1]
    heatmap_layer.get_parameter("bias").add_(logit(_SCORE) - least_logit)
