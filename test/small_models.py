"""Narrow networks with seeded weights, on grids that are neither square nor centred."""

from bev_perception.benchmark.stand_ins import made_frame, seeded_network
from bev_perception.bevdet.config import BevDetConfig, Grid

_SHARED = {
    "input_size": (160, 64),
    "depth_bins": 21,
    "depth_step": 1.0,
    "backbone_blocks": (1, 1, 1, 1),
    "backbone_channels": 8,
    "neck_channels": 32,
    "aspp_channels": 8,
    "bev_neck_channels": 16,
    "head_channels": 16,
    "max_boxes": 120,
}
CONFIGS = {
    "temporal": BevDetConfig(
        grid=Grid(origin=(-16, -16), cells=(56, 40)), bev_channels=16, past_frames=2, **_SHARED
    ),
    "single": BevDetConfig(
        grid=Grid(origin=(-12, -20), cells=(32, 48), cell_size=0.75),
        bev_channels=12,
        past_frames=0,
        camera_aware=False,
        **_SHARED,
    ),
}
SIZE = 320, 180


def network(name="temporal"):
    return seeded_network(CONFIGS[name], made_frame(0, [SIZE] * 6))
