"""CenterPoint's losses: a focal loss on the heatmap, and L1 on the boxes round each centre."""

import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.training.box_rows import LABEL, SIZE, VELOCITY, YAW

_MOTION_WEIGHT = 0.8
_SHAPE_WEIGHT = 0.4
_SPREADS_IN_A_BOX = 5
"""The side of a square with a box's footprint, in standard deviations of the box's bump."""
_LEAST_SPREAD = 0.85
"""The least standard deviation of a bump, in cells."""
_NEIGHBOUR_SQUARED_DISTANCE = 2
"""The greatest squared distance from a centre's cell among the 3x3 cells round it."""


def head_losses(
    config: BevDetConfig, heatmap: Tensor, regression: Tensor, boxes: Tensor
) -> dict[str, Tensor]:
    """Return the weighted losses of the head's maps, given the true boxes [frame, box, 10]."""
    grid = config.grid
    height, width = heatmap.shape[2:]
    x = (boxes[..., 0] - grid.origin[0]) / grid.cell_size
    y = (boxes[..., 1] - grid.origin[1]) / grid.cell_size

    label = boxes[..., LABEL].long()
    in_grid = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    farthest = config.nearest_depth + config.depth_step * (config.depth_bins - 1)
    in_range = boxes[..., :2].norm(dim=2) < farthest
    valid = (label >= 0) & in_grid & in_range

    squared_distances = _squared_distances(x, y, valid, height, width)
    target = _heatmap_target(heatmap, boxes, squared_distances, grid.cell_size)
    log_likelihood = _focal_log_likelihood(heatmap, target)
    errors = _regression_errors(regression, _box_targets(x, y, boxes), squared_distances)
    return {
        "heatmap": -log_likelihood.sum() / valid.sum().clamp(min=1),
        "offset": _MOTION_WEIGHT * errors[:2].sum(),
        "shape": _SHAPE_WEIGHT * errors[2:8].sum(),
        "velocity": _MOTION_WEIGHT * errors[8:].sum(),
    }


def _squared_distances(x: Tensor, y: Tensor, valid: Tensor, height: int, width: int) -> Tensor:
    """Return each cell's squared distance from the cell of each box: [frame, box, row, column].

    It is infinite for a box that is not valid.
    """
    column = torch.arange(width, device=x.device)
    row = torch.arange(height, device=x.device)[:, None]
    across = column - x.floor()[..., None, None]
    down = row - y.floor()[..., None, None]
    squared = across**2 + down**2
    return squared.masked_fill_(~valid[..., None, None], torch.inf)


def _heatmap_target(
    heatmap: Tensor, boxes: Tensor, squared_distances: Tensor, cell_size: float
) -> Tensor:
    """Return the wanted scores: a Gaussian bump that peaks at 1 for each box, in its class."""
    length, width, _ = boxes[..., SIZE].unbind(-1)
    side_in_cells = (length * width).sqrt() / cell_size
    spread = (side_in_cells / _SPREADS_IN_A_BOX).clamp(min=_LEAST_SPREAD)
    bumps = (squared_distances / (-2 * spread[..., None, None] ** 2)).exp()
    label = boxes[..., LABEL].long().clamp(min=0)
    classes = label[..., None, None].expand_as(bumps)
    target = torch.zeros_like(heatmap, memory_format=torch.contiguous_format)
    return target.scatter_reduce_(1, classes, bumps, "amax")


def _focal_log_likelihood(heatmap: Tensor, target: Tensor) -> Tensor:
    """Return each cell's log likelihood, discounted where it is easy or is near a centre."""
    score = heatmap.sigmoid()
    at_centre = (1 - score) ** 2 * functional.logsigmoid(heatmap)
    elsewhere = (1 - target) ** 4 * score**2 * functional.logsigmoid(-heatmap)
    return torch.where(target == 1, at_centre, elsewhere)


def _box_targets(x: Tensor, y: Tensor, boxes: Tensor) -> Tensor:
    """Return the regression's ten channels for each box, with x and y from the grid's corner."""
    z = boxes[..., 2:3]
    log_size = boxes[..., SIZE].log()
    yaw = boxes[..., YAW, None]
    velocity = boxes[..., VELOCITY]
    return torch.cat([x[..., None], y[..., None], z, log_size, yaw.sin(), yaw.cos(), velocity], 2)


def _regression_errors(regression: Tensor, targets: Tensor, squared_distances: Tensor) -> Tensor:
    """Return each channel's mean absolute error over the 3x3 cells round each box's centre."""
    # Decoding reads the cells round a centre too, so they must give the same box.
    channels, height, width = regression.shape[1:]
    nearest_distance, nearest_box = squared_distances.min(dim=1)
    weight = (nearest_distance <= _NEIGHBOUR_SQUARED_DISTANCE) / (1 + nearest_distance)

    box_of_cell = nearest_box.flatten(1)[..., None].expand(-1, -1, channels)
    wanted = targets.gather(1, box_of_cell).unflatten(1, (height, width))
    # Each cell gives the centre as an offset from its own corner.
    wanted[..., 0] -= torch.arange(width, device=wanted.device)
    wanted[..., 1] -= torch.arange(height, device=wanted.device)[:, None]

    known = ~wanted.isnan()
    error = (regression.permute(0, 2, 3, 1) - wanted.nan_to_num()).abs() * known
    return (error * weight[..., None]).sum((0, 1, 2)) / weight.sum().clamp(min=1)
