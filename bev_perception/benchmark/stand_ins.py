"""Seeded frames and weights, which cost as much to run as real ones and detect nothing."""

import io
from collections.abc import Sequence

import numpy as np
import PIL.Image
import torch
from torch import nn

from bev_perception.arrays import Array, Transform
from bev_perception.networks.checkpoint import AnyNetwork
from bev_perception.sensors.frame import Frame, View
from bev_perception.sensors.image import CompressedImage
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import BODY_FROM_OPTICAL, level_pose


def texture(size: tuple[int, int], seed: int) -> Array:
    """RGB noise at every scale. As a 1600x900 JPEG it is about as large as a street scene."""
    random, total = np.random.default_rng(seed), np.zeros((size[1], size[0], 3), np.float32)
    for grain, strength in ((200, 1.0), (50, 0.5), (12, 0.25), (3, 0.12)):
        coarse = random.integers(0, 256, (size[1] // grain + 2, size[0] // grain + 2, 3), np.uint8)
        smooth = PIL.Image.fromarray(coarse).resize(size, PIL.Image.Resampling.BILINEAR)
        total += strength * (np.asarray(smooth, np.float32) - 128)
    return (total + 128).clip(0, 255).astype(np.uint8)


def jpeg(pixels: Array) -> bytes:
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "JPEG")
    return file.getvalue()


def odom_from_base(seconds: float) -> Transform:
    """Round a 40 m circle at 8 m/s."""
    yaw = 0.2 * seconds
    return level_pose(yaw, [40 * np.sin(yaw), 40 * (1 - np.cos(yaw)), 0])


def base_from_camera(camera: int, cameras: int) -> Transform:
    yaw = 0.05 + 2 * np.pi * camera / cameras
    return level_pose(yaw, [1 + 0.5 * np.cos(yaw), 0.5 * np.sin(yaw), 1.5]) @ BODY_FROM_OPTICAL


def intrinsics(size: tuple[int, int]) -> Array:
    return np.array([[0.79 * size[0], 0, size[0] / 2], [0, 0.79 * size[0], size[1] / 2], [0, 0, 1]])


def made_frame(index: int, sizes: Sequence[tuple[int, int]]) -> Frame:
    """Frames are half a second apart, and have one camera of each size."""
    views = [
        View(
            CompressedImage(jpeg(texture(size, seed=100 * index + camera)), size),
            intrinsics(size),
            base_from_camera(camera, len(sizes)),
        )
        for camera, size in enumerate(sizes)
    ]
    return Frame(index * SECOND // 2, "base_link", views, odom_from_base(index / 2))


@torch.no_grad()
def seeded(network: AnyNetwork) -> AnyNetwork:
    """With random weights that keep its features at about their size."""
    generator = torch.Generator().manual_seed(0)
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Linear):
            layer.weight.normal_(0, layer.weight[0].numel() ** -0.5, generator=generator)
            if layer.bias is not None:
                layer.bias.normal_(0, 0.05, generator=generator)
        elif isinstance(layer, nn.BatchNorm2d):
            block = network.get_submodule(name.rpartition(".")[0])
            closes_block = name.endswith("bn3" if hasattr(block, "bn3") else "bn2")
            layer.weight.uniform_(0.9, 1.5, generator=generator).mul_(0.3 if closes_block else 1)
            layer.bias.normal_(0.1, 0.05, generator=generator)
    return network.eval()
