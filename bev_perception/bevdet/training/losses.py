"""The losses of a batch: the network's run over it, with gradients, against its true boxes."""

import torch
from torch import Tensor

from bev_perception.bevdet.pytorch import differentiable
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.bevdet.training.batches import Batch
from bev_perception.bevdet.training.depth_loss import depth_loss
from bev_perception.bevdet.training.head_losses import head_losses

_DEPTH_WEIGHT = 0.5


def losses(network: BevDet, batch: Batch) -> dict[str, Tensor]:
    """Return the weighted losses by name. On a GPU, the network runs in mixed precision."""
    config = network.config
    bins = torch.arange(config.depth_bins, device=batch.images.device)
    depths = config.nearest_depth + config.depth_step * bins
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
            bev = _stacked_with_history(current, batch)
        heatmap, regression = network.bev_stage(bev)
    by_name = head_losses(config, heatmap.float(), regression.float(), batch.boxes)
    by_name["depth"] = _DEPTH_WEIGHT * depth_loss(config, depth_logits.float(), batch)
    return by_name


def _stacked_with_history(current: Tensor, batch: Batch) -> Tensor:
    """Join each frame's BEV features with the aligned features of its past frames."""
    past_frames = batch.past.unbind(1)
    past_warps = batch.saved_from_current.unbind(1)
    aligned = [
        differentiable.align(current.index_select(0, frames), warps)
        for frames, warps in zip(past_frames, past_warps, strict=True)
    ]
    history = [past.to(current.dtype, memory_format=torch.channels_last) for past in aligned]
    return torch.cat([current, *history], 1)
