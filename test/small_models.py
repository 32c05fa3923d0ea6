"""Narrow networks with seeded weights, on grids that are neither square nor centred."""

import numpy as np

from bev_perception.benchmark.stand_ins import made_frame, seeded
from bev_perception.bevdet.bench.seeded import seeded_network
from bev_perception.bevdet.config import BevDetConfig, Grid
from bev_perception.bevdet.pytorch import importing as bevdet_import
from bev_perception.instances.bench.cases import seeded_instances
from bev_perception.instances.config import InstanceConfig
from bev_perception.instances.pytorch import importing as instances_import
from bev_perception.pvn3d.bench.table_scene import seeded_box
from bev_perception.pvn3d.config import Level, Pvn3dConfig
from bev_perception.pvn3d.pytorch import importing as pvn3d_import
from bev_perception.pvn3d.pytorch.pvn3d import Pvn3d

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

OBJECTS = [seeded_box(index, symmetric=index == 3) for index in (1, 2, 3)]
_POSE_SHARED = {
    "input_size": (160, 120),
    "points": 3000,
    "levels": [
        Level(centres=200, radii=(0.03, 0.05), widths=((8, 8, 8), (8, 8, 16)), propagated=16),
        Level(centres=30, radii=(0.1, 0.2), widths=((8, 12, 16), (8, 8, 16)), propagated=24),
    ],
    "backbone_blocks": (1, 1, 1, 1),
    "channels": 8,
}
POSE_CONFIGS = {
    "ycb": Pvn3dConfig(variant="ycb", objects=dict(enumerate(OBJECTS, 1)), **_POSE_SHARED),
    "linemod": Pvn3dConfig(variant="linemod", objects={2: OBJECTS[1]}, **_POSE_SHARED),
}


_NARROW = {"backbone_blocks": (1, 1, 1, 1), "side_limits": (200, 120)}
INSTANCE_CONFIGS = {
    "solov2": InstanceConfig(
        architecture="solov2",
        classes=("cup", "traffic light", "dog"),
        basic_blocks=True,
        backbone_channels=8,
        pyramid_channels=64,
        tower_depth=1,
        tower_channels=32,
        mask_channels=32,
        **_NARROW,
    ),
    "faster_rcnn": InstanceConfig(
        architecture="faster_rcnn",
        classes=("cup", "traffic light", "dog", "bowl", "fork"),
        backbone_channels=8,
        pyramid_channels=16,
        **_NARROW,
    ),
}


def box_surface(box):
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (3000, 3))
    return points / (2 * abs(points).max(axis=1, keepdims=True)) * box.size + box.box_centre


def write(name, folder):
    if name in POSE_CONFIGS:
        surfaces = {box.name: box_surface(box) for box in POSE_CONFIGS[name].objects.values()}
        pvn3d_import.write_model(network(name), folder, surfaces)
    elif name in INSTANCE_CONFIGS:
        instances_import.write_model(network(name), folder)
    else:
        bevdet_import.write_model(network(name), name, folder)


def network(name="temporal"):
    if name in INSTANCE_CONFIGS:
        return seeded_instances(INSTANCE_CONFIGS[name])
    if name in POSE_CONFIGS:
        return seeded(Pvn3d(POSE_CONFIGS[name]))
    return seeded_network(CONFIGS[name], made_frame(0, [SIZE] * 6))
