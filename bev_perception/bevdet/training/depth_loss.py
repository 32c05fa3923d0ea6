"""A depth loss that needs no lidar, but only the true boxes.

A ray that meets a box should put its features where it passes the box's centre. Tensors here are
[view, ray, box, ...], with a size of 1 for an axis that they do not depend on.
"""

import torch
from torch import Tensor

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.pytorch import differentiable
from bev_perception.bevdet.training.batches import Batch
from bev_perception.bevdet.training.box_rows import CENTRE, LABEL, SIZE, YAW

_NEVER_ZERO = 1e-9
"""An addition to each component of a ray, which keeps a division by it finite."""


def depth_loss(config: BevDetConfig, logits: Tensor, batch: Batch) -> Tensor:
    """Return the mean cross entropy of the depth logits, over the rays that meet a box."""
    rows, columns = logits.shape[2:]
    boxes = batch.boxes[batch.frame_of_view, None]
    eye, ray = _true_rays(batch, rows, columns)
    to_centre = boxes[..., CENTRE] - eye

    # Small boxes are widened, or they would slip between the rays.
    column_step = batch.base_from_frustum[:, None, None, :, 0].norm(dim=-1)
    ray_spacing = column_step * to_centre.norm(dim=-1)
    half_size = torch.maximum(boxes[..., SIZE], ray_spacing[..., None]) / 2
    entry_depths = _entry_depths(ray, to_centre, half_size, boxes)
    first_entry, first_box = entry_depths.min(-1, keepdim=True)
    meets_box = first_entry.isfinite()

    # Seen from above, each ray comes nearest to each centre at this depth.
    passing_depths = (to_centre * ray)[..., :2].sum(-1) / ray[..., :2].square().sum(-1)
    target = _bin_shares(config, passing_depths.gather(-1, first_box))
    log_probabilities = logits.permute(0, 2, 3, 1).log_softmax(3).reshape_as(target)
    return -(target * meets_box * log_probabilities).sum() / meets_box.sum().clamp(min=1)


def _true_rays(batch: Batch, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """Return each view's eye in the base frame, and each feature's ray for one metre of depth."""
    # A stretched view's matrix is right only over the ground, so heights come from the true rays.
    level_from_frustum = batch.base_from_frustum[:, :2]
    level_ray = differentiable.rays(level_from_frustum, rows, columns)
    ray = torch.cat([level_ray, batch.climbs[..., None]], -1)
    eye = torch.cat([level_from_frustum[..., 3], batch.eye_heights[:, None]], -1)
    return eye[:, None, None], ray.flatten(1, 2)[..., None, :]


def _entry_depths(ray: Tensor, to_centre: Tensor, half_size: Tensor, boxes: Tensor) -> Tensor:
    """Return the depth at which each ray enters each box, or infinity if it misses the box."""
    cosine = boxes[..., YAW].cos()
    sine = boxes[..., YAW].sin()
    centre = _in_box_axes(to_centre, cosine, sine)
    direction = _in_box_axes(ray, cosine, sine) + _NEVER_ZERO
    # A ray is inside a box while it is between all three pairs of its faces.
    to_far_faces = half_size.copysign(direction)
    enters = ((centre - to_far_faces) / direction).amax(-1)
    leaves = ((centre + to_far_faces) / direction).amin(-1)
    meets = (enters < leaves) & (leaves > 0) & (boxes[..., LABEL] >= 0)
    return enters.masked_fill(~meets, torch.inf)


def _in_box_axes(vector: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
    """Turn vectors from the base frame into the axes of boxes, given the boxes' yaws."""
    x, y, z = vector.unbind(-1)
    ahead = cosine * x + sine * y
    left = cosine * y - sine * x
    return torch.stack(torch.broadcast_tensors(ahead, left, z), -1)


def _bin_shares(config: BevDetConfig, depth: Tensor) -> Tensor:
    """Share each depth out between the two bins on either side of it."""
    position = (depth - config.nearest_depth) / config.depth_step
    position = position.clamp(0, config.depth_bins - 1)
    bins = torch.arange(config.depth_bins, device=position.device)
    return (1 - (bins - position).abs()).relu()
