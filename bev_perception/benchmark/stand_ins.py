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

_NOISE_STRENGTHS = {200: 1.0, 50: 0.5, 12: 0.25, 3: 0.12}
"""The strength of each layer of a texture's noise, by the size of its grain in pixels."""
_MID_GREY = 128
_CIRCLE_RADIUS_M = 40
_YAW_RATE = 0.2
"""The radians a second at which the vehicle turns."""
_FOCAL_LENGTH = 0.79
"""The focal length of every camera, as a share of its image's width."""


def texture(size: tuple[int, int], seed: int) -> Array:
    """Return RGB noise at every scale. As a 1600x900 JPEG it is about as large as a street's."""
    width, height = size
    random = np.random.default_rng(seed)
    total = np.zeros((height, width, 3), np.float32)
    for grain, strength in _NOISE_STRENGTHS.items():
        coarse = random.integers(0, 256, (height // grain + 2, width // grain + 2, 3), np.uint8)
        smooth = PIL.Image.fromarray(coarse).resize(size, PIL.Image.Resampling.BILINEAR)
        total += strength * (np.asarray(smooth, np.float32) - _MID_GREY)
    return (total + _MID_GREY).clip(0, 255).astype(np.uint8)


def jpeg(pixels: Array) -> bytes:
    """Return an image encoded as a JPEG, at Pillow's default quality."""
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "JPEG")
    return file.getvalue()


def odom_from_base(seconds: float) -> Transform:
    """Return the pose of a vehicle that drives at 8 m/s round a circle of 40 m radius."""
    yaw = _YAW_RATE * seconds
    x = _CIRCLE_RADIUS_M * np.sin(yaw)
    y = _CIRCLE_RADIUS_M * (1 - np.cos(yaw))
    return level_pose(yaw, [x, y, 0])


def base_from_camera(camera: int, cameras: int) -> Transform:
    """Return the mount of one of several cameras that look outward from a ring, 1.5 m high."""
    yaw = 0.05 + 2 * np.pi * camera / cameras
    position = [1 + 0.5 * np.cos(yaw), 0.5 * np.sin(yaw), 1.5]
    return level_pose(yaw, position) @ BODY_FROM_OPTICAL


def intrinsics(size: tuple[int, int]) -> Array:
    """Return the matrix of a pinhole camera whose axis goes through the middle of its image."""
    width, height = size
    focal = _FOCAL_LENGTH * width
    return np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])


def made_frame(index: int, sizes: Sequence[tuple[int, int]]) -> Frame:
    """Return one of a drive's frames, which are half a second apart, with a JPEG of each size."""
    views = []
    for camera, size in enumerate(sizes):
        pixels = texture(size, seed=100 * index + camera)
        image = CompressedImage(jpeg(pixels), size)
        views.append(View(image, intrinsics(size), base_from_camera(camera, len(sizes))))
    return Frame(index * SECOND // 2, "base_link", views, odom_from_base(index / 2))


@torch.no_grad()
def seeded(network: AnyNetwork) -> AnyNetwork:
    """Give a network random weights that keep its features at about their size, and return it."""
    generator = torch.Generator().manual_seed(0)
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Linear):
            fan_in = layer.weight[0].numel()
            layer.weight.normal_(0, fan_in**-0.5, generator=generator)
            if layer.bias is not None:
                layer.bias.normal_(0, 0.05, generator=generator)
        elif isinstance(layer, nn.BatchNorm2d):
            layer.weight.uniform_(0.9, 1.5, generator=generator)
            if _closes_residual_block(network, name):
                layer.weight.mul_(0.3)  # Otherwise each block's sum would enlarge the features.
            layer.bias.normal_(0.1, 0.05, generator=generator)
    return network.eval()


def _closes_residual_block(network: nn.Module, norm_name: str) -> bool:
    block_name, _, _ = norm_name.rpartition(".")
    block = network.get_submodule(block_name)
    last_norm = "bn3" if hasattr(block, "bn3") else "bn2"
    return norm_name.endswith(last_norm)
