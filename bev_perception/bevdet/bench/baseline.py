"""BEVDet4D as one writes it in plain PyTorch: Pillow, then eager FP32, with cached history.

Its operators are those that training uses.
"""

from collections import deque

import numpy as np
import torch
from numpy.lib.recfunctions import unstructured_to_structured
from torch import Tensor

from bev_perception.arrays import Array, Transform
from bev_perception.bevdet.geometry import RigGeometry, saved_from_current
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.bevdet.pytorch.differentiable import align, lift_pool
from bev_perception.bevdet.views.framing import Framing, NetworkView, view_images
from bev_perception.ops.bev.decode import BOX
from bev_perception.ops.bev.rotated_nms import rotated_nms_numpy
from bev_perception.sensors.frame import Frame


class Baseline:
    """Its past frames are the previous calls, so give it frames at the interval of training."""

    name = "Pillow and eager FP32 PyTorch"

    def __init__(self, network: BevDet, device: str) -> None:
        self._network, self._config, self._device = network.to(device), network.config, device
        config, weights = network.config, next(network.parameters())
        self._depths, self._origin = self._tensor(config.depths), self._tensor(config.grid.origin)
        shape = config.past_frames, config.bev_channels, *config.grid.cells[::-1]
        self._past = weights.new_zeros(shape).contiguous(memory_format=torch.channels_last)
        self._framing = Framing(config, 0)
        self._poses: deque[Transform] = deque(maxlen=config.past_frames)

    def forget(self) -> None:
        self._poses.clear()

    def run(self, frame: Frame, score_threshold: float) -> Array:
        views = self.views(frame)
        maps = self.head_maps(frame, views, self.preprocess(views))
        return self._chosen(self._candidates(*maps), score_threshold)

    def views(self, frame: Frame) -> dict[int, NetworkView]:
        return self._framing.views(frame.present, allow_untrained_rig=True)

    def preprocess(self, views: dict[int, NetworkView]) -> Tensor:
        mean, std = np.array([self._config.bgr_mean, self._config.bgr_std], np.float32)
        images = (view_images(views.values(), self._config) - mean) / std
        return self._tensor(images).permute(0, 3, 1, 2).contiguous()

    @torch.no_grad()
    def head_maps(
        self, frame: Frame, views: dict[int, NetworkView], images: Tensor
    ) -> list[Tensor]:
        self._past, *maps = self._maps(images, self._past, *self._geometry(frame, views))
        return maps

    def _geometry(self, frame: Frame, views: dict[int, NetworkView]) -> list[Tensor]:
        """Also remembers the frame's pose. A past frame that is missing has a warp of zeros."""
        config, rig = self._config, RigGeometry(views.values(), self._config)
        warps = np.zeros((config.past_frames, 2, 3))
        if (pose := frame.odom_from_base) is not None:
            for index, earlier in enumerate(self._poses):
                warps[index] = saved_from_current(config.grid, earlier, pose)
            self._poses.appendleft(pose)
        return [*map(self._tensor, (rig.descriptors(), rig.cell_from_frustum(), warps))]

    def _maps(
        self, images: Tensor, past: Tensor, descriptors: Tensor, matrices: Tensor, warps: Tensor
    ) -> tuple[Tensor, ...]:
        """The next frame's past, the heatmap and the regression."""
        network, real = self._network, past.dtype
        logits, context = network.image_stage(images.to(real), descriptors.to(real))
        frame_of_view, cells = (
            matrices.new_zeros(len(matrices), dtype=torch.long),
            self._config.grid.cells,
        )
        bev = lift_pool(logits, context, matrices, frame_of_view, 1, self._depths, cells).to(real)
        if len(past):
            [current] = network.pre_process_stage(bev)
            known = warps.flatten(1).any(1)[:, None, None, None]
            aligned = torch.where(known, align(past, warps).to(real), current)
            bev = torch.cat([current, aligned]).flatten(0, 1)[None]
            past = torch.cat([current, past[:-1]]).contiguous(memory_format=torch.channels_last)
        return past, *network.bev_stage(bev)

    def _tensor(self, values: object) -> Tensor:
        return torch.as_tensor(np.asarray(values, np.float32), device=self._device)

    def _candidates(self, heatmap: Tensor, regression: Tensor) -> Tensor:
        """A row for each, with the fields of BOX."""
        _, _, height, width = heatmap.shape
        logits, best = heatmap.flatten().topk(self._config.max_boxes)
        label, y, x = best // (height * width), best // width % height, best % width
        values, cell_size = regression[0, :, y, x].T.float(), self._config.grid.cell_size
        xy = (torch.stack([x, y], 1) + values[:, :2]) * cell_size + self._origin
        yaw = torch.atan2(values[:, 6], values[:, 7])
        sizes, scores = values[:, 3:6].exp(), logits.float().sigmoid()
        return torch.column_stack([xy, values[:, 2], sizes, yaw, values[:, 8:], scores, label])

    def _chosen(self, candidates: Tensor, score_threshold: float) -> Array:
        config, boxes = self._config, unstructured_to_structured(candidates.cpu().numpy(), BOX)
        low, high = config.grid.center_limits
        within = ((boxes["center"] >= low) & (boxes["center"] <= high)).all(axis=1)
        boxes = boxes[within & (boxes["score"] > score_threshold)]
        return boxes[rotated_nms_numpy(boxes, np.array([*config.classes.values()]), config.nms_iou)]
