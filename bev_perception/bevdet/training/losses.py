"""CenterPoint's losses, and a depth loss that needs only the boxes."""

import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.pytorch import differentiable
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.bevdet.training.batches import Batch

_MOTION_WEIGHT = 0.8
_SHAPE_WEIGHT = 0.4
_DEPTH_WEIGHT = 0.5


def losses(network: BevDet, batch: Batch) -> dict[str, Tensor]:
    config, device = network.config, batch.images.device
    depths = config.nearest_depth + config.depth_step * torch.arange(
        config.depth_bins, device=device
    )
    with torch.autocast("cuda", torch.float16, enabled=batch.images.is_cuda):
        depth_logits, context = network.image_stage(batch.images, batch.descriptors)
        bev = differentiable.lift_pool(
            depth_logits,
            context,
            batch.cell_from_frustum,
            batch.frame_of_view,
            len(batch.boxes),
            depths,
            config.grid.cells,
        )
        if config.past_frames:
            [current] = network.pre_process_stage(bev)
            past = zip(batch.past.unbind(1), batch.saved_from_current.unbind(1), strict=True)
            aligned = [
                differentiable.align(current.index_select(0, frames), warps)
                for frames, warps in past
            ]
            layout = torch.channels_last
            bev = torch.cat(
                [current, *(x.to(current.dtype, memory_format=layout) for x in aligned)], 1
            )
        heatmap, regression = network.bev_stage(bev)
    return {
        **_head_losses(config, heatmap.float(), regression.float(), batch.boxes),
        "depth": _DEPTH_WEIGHT * _depth_loss(config, depth_logits.float(), batch),
    }


def _head_losses(
    config: BevDetConfig, heatmap: Tensor, regression: Tensor, boxes: Tensor
) -> dict[str, Tensor]:
    grid, (height, width), label = config.grid, heatmap.shape[2:], boxes[..., 9].long()
    x, y = ((boxes[..., axis] - grid.origin[axis]) / grid.cell_size for axis in (0, 1))
    in_grid = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    farthest = config.nearest_depth + config.depth_step * (config.depth_bins - 1)
    valid = (label >= 0) & in_grid & (boxes[..., :2].norm(dim=2) < farthest)
    column, row = (
        torch.arange(width, device=x.device),
        torch.arange(height, device=x.device)[:, None],
    )
    squared = (column - x.floor()[..., None, None]) ** 2 + (row - y.floor()[..., None, None]) ** 2
    squared = squared.masked_fill_(~valid[..., None, None], torch.inf)

    spread = ((boxes[..., 3] * boxes[..., 4]).sqrt() / grid.cell_size / 5).clamp(min=0.85)
    bumps = (squared / (-2 * spread[..., None, None] ** 2)).exp()
    classes = label.clamp(min=0)[..., None, None].expand_as(bumps)
    target = torch.zeros_like(heatmap, memory_format=torch.contiguous_format).scatter_reduce_(
        1, classes, bumps, "amax"
    )
    score = heatmap.sigmoid()
    focal = torch.where(
        target == 1,
        (1 - score) ** 2 * functional.logsigmoid(heatmap),
        (1 - target) ** 4 * score**2 * functional.logsigmoid(-heatmap),
    )

    # Decoding reads the cells round a centre too, so they must give the same box.
    nearest, owner = squared.min(dim=1)
    weight = (nearest <= 2) / (1 + nearest)
    yaw = boxes[..., 6:7]
    columns = [
        x[..., None],
        y[..., None],
        boxes[..., 2:3],
        boxes[..., 3:6].log(),
        yaw.sin(),
        yaw.cos(),
        boxes[..., 7:9],
    ]
    wanted = (
        torch.cat(columns, 2)
        .gather(1, owner.flatten(1)[..., None].expand(-1, -1, 10))
        .unflatten(1, (height, width))
    )
    wanted[..., 0] -= column
    wanted[..., 1] -= row
    error = (regression.permute(0, 2, 3, 1) - wanted.nan_to_num()).abs() * ~wanted.isnan()
    mean = (error * weight[..., None]).sum((0, 1, 2)) / weight.sum().clamp(min=1)
    return {
        "heatmap": -focal.sum() / valid.sum().clamp(min=1),
        "offset": _MOTION_WEIGHT * mean[:2].sum(),
        "shape": _SHAPE_WEIGHT * mean[2:8].sum(),
        "velocity": _MOTION_WEIGHT * mean[8:].sum(),
    }


def _depth_loss(config: BevDetConfig, logits: Tensor, batch: Batch) -> Tensor:
    """A ray that meets a box should put its features where it passes the box's centre."""
    matrices, boxes = batch.base_from_frustum, batch.boxes[batch.frame_of_view, None]
    # A stretched view's matrix is right only over the ground, so heights come from the true rays.
    level_ray = differentiable.rays(matrices[:, :2], *logits.shape[2:])
    ray = torch.cat([level_ray, batch.climbs[..., None]], -1).flatten(1, 2)[..., None, :]
    eye = torch.cat([matrices[:, :2, 3], batch.eye_heights[:, None]], -1)
    offset = boxes[..., :3] - eye[:, None, None]
    cosine, sine = boxes[..., 6].cos(), boxes[..., 6].sin()

    def in_box_axes(vector: Tensor) -> Tensor:
        x, y, z = vector.unbind(-1)
        return torch.stack(
            torch.broadcast_tensors(cosine * x + sine * y, cosine * y - sine * x, z), -1
        )

    # Small boxes are widened, or they would slip between the rays.
    ray_spacing = matrices[:, None, None, :, 0].norm(dim=-1) * offset.norm(dim=-1)
    half = torch.maximum(boxes[..., 3:6], ray_spacing[..., None]) / 2
    centre, step = in_box_axes(offset), in_box_axes(ray) + 1e-9
    enter = ((centre - half.copysign(step)) / step).amax(-1)
    leave = ((centre + half.copysign(step)) / step).amin(-1)
    met = (enter < leave) & (leave > 0) & (boxes[..., 9] >= 0)
    first, box = enter.masked_fill(~met, torch.inf).min(-1, keepdim=True)
    passing = (offset * ray)[..., :2].sum(-1) / ray[..., :2].square().sum(-1)

    position = (passing.gather(-1, box) - config.nearest_depth) / config.depth_step
    position = position.clamp(0, config.depth_bins - 1)
    target = (1 - (torch.arange(config.depth_bins, device=position.device) - position).abs()).relu()
    log_odds = logits.permute(0, 2, 3, 1).log_softmax(3).reshape_as(target)
    return -(target * first.isfinite() * log_odds).sum() / first.isfinite().sum().clamp(min=1)
