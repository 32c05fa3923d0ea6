"""A BEVDet network with seeded weights, which costs as much to run as a trained one."""

import torch
from scipy.special import logit
from torch import nn

from bev_perception.benchmark.stand_ins import seeded
from bev_perception.bevdet.bench.baseline import Baseline
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.geometry import RigGeometry
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.sensors.frame import Frame


@torch.no_grad()
def seeded_network(config: BevDetConfig, example: Frame) -> BevDet:
    """Random weights, scaled so that some hundred boxes in the example score above 0.1."""
    network = seeded(BevDet(config))
    baseline = Baseline(network, "cpu")
    views = baseline.views(example)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d):
            typical = torch.tensor(RigGeometry(views.values(), config).descriptors()[0])
            layer.get_buffer("running_mean").copy_(typical)
            layer.get_buffer("running_var").copy_((typical.abs() + 1) ** 2)

    heatmap, regression = baseline.head_maps(example, views, baseline.preprocess(views))
    for name, parameter in network.pts_bbox_head.task_heads.named_parameters():
        if ".1." in name:
            parameter.div_(heatmap.std() if "heatmap" in name else 3 * regression.std())
    cut = (heatmap / heatmap.std()).flatten().topk(config.max_boxes // 2).values[-1]
    network.pts_bbox_head.branch("heatmap").get_parameter("1.bias").add_(logit(0.1) - cut)
    return network
