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
    """A detector in plain PyTorch, to compare times and boxes with.

    Its past frames are those of the previous calls, so give it frames at the interval of training.
    """

    name = "Pillow and eager FP32 PyTorch"

    def __init__(self, network: BevDet, device: str) -> None:
        config = network.config
        self._network = network.to(device)
        self._config = config
        self._device = device
        self._depths = self._tensor(config.depths)
        self._origin = self._tensor(config.grid.origin)
        self._framing = Framing(
            config, cameras=0
        )  # It has no fixed batch, so it reserves no place.

        cells_x, cells_y = config.grid.cells
        any_weight = next(network.parameters())
        past = any_weight.new_zeros((config.past_frames, config.bev_channels, cells_y, cells_x))
        self._past = past.contiguous(memory_format=torch.channels_last)
        """The BEV features of the past frames, newest first, in the network's precision."""
        self._past_poses: deque[Transform] = deque(maxlen=config.past_frames)

    def forget(self) -> None:
        """Forget the past frames."""
        self._past_poses.clear()

    def run(self, frame: Frame, score_threshold: float) -> Array:
        """Return the boxes of a frame, as BOX records."""
        views = self.views(frame)
        heatmap, regression = self.head_maps(frame, views, self.preprocess(views))
        candidates = self._candidates(heatmap, regression)
        return self._select(candidates, score_threshold)

    def views(self, frame: Frame) -> dict[int, NetworkView]:
        """Return the views of a frame, whether or not the model serves its cameras."""
        return self._framing.views(frame.present, allow_untrained_rig=True)

    def preprocess(self, views: dict[int, NetworkView]) -> Tensor:
        """Return the normalised images [view, BGR, row, column], on the device."""
        mean, std = np.array([self._config.bgr_mean, self._config.bgr_std], np.float32)
        images = (view_images(views.values(), self._config) - mean) / std
        return self._tensor(images).permute(0, 3, 1, 2).contiguous()

    @torch.no_grad()
    def head_maps(
        self, frame: Frame, views: dict[int, NetworkView], images: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return a frame's heatmap and regression, and add the frame to the past ones."""
        geometry = self._advance_geometry(frame, views)
        self._past, heatmap, regression = self._run_network(images, self._past, *geometry)
        return heatmap, regression

    def _advance_geometry(
        self, frame: Frame, views: dict[int, NetworkView]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return a frame's descriptors, cell_from_frustum and warps, and remember its pose.

        The warps are the saved_from_current of each past frame, or zeros for one that is missing.
        """
        config = self._config
        rig = RigGeometry(views.values(), config)
        warps = np.zeros((config.past_frames, 2, 3))
        pose = frame.odom_from_base
        if pose is not None:
            for index, past_pose in enumerate(self._past_poses):
                warps[index] = saved_from_current(config.grid, past_pose, pose)
            self._past_poses.appendleft(pose)
        descriptors = rig.descriptors()
        cell_from_frustum = rig.cell_from_frustum()
        return self._tensor(descriptors), self._tensor(cell_from_frustum), self._tensor(warps)

    def _run_network(
        self,
        images: Tensor,
        past: Tensor,
        descriptors: Tensor,
        cell_from_frustum: Tensor,
        warps: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the next frame's past, the heatmap and the regression."""
        network = self._network
        dtype = past.dtype
        depth_logits, context = network.image_stage(images.to(dtype), descriptors.to(dtype))
        frame_of_view = cell_from_frustum.new_zeros(len(cell_from_frustum), dtype=torch.long)
        cells = self._config.grid.cells
        pooled = lift_pool(
            depth_logits, context, cell_from_frustum, frame_of_view, 1, self._depths, cells
        )
        bev = pooled.to(dtype)
        if len(past):
            [current] = network.pre_process_stage(bev)
            is_known = warps.flatten(1).any(1)[:, None, None, None]
            aligned = torch.where(is_known, align(past, warps).to(dtype), current)
            bev = torch.cat([current, aligned]).flatten(0, 1)[None]
            past = torch.cat([current, past[:-1]]).contiguous(memory_format=torch.channels_last)
        heatmap, regression = network.bev_stage(bev)
        return past, heatmap, regression

    def _candidates(self, heatmap: Tensor, regression: Tensor) -> Tensor:
        """Return the boxes of the best cells, as rows with the fields of BOX."""
        _, _, height, width = heatmap.shape
        logits, best = heatmap.flatten().topk(self._config.max_boxes)
        label = best // (height * width)
        y = best // width % height
        x = best % width

        # The channels are those that ops/bev/decode.py describes.
        values = regression[0, :, y, x].T.float()
        in_cells = torch.stack([x, y], 1) + values[:, :2]
        xy = in_cells * self._config.grid.cell_size + self._origin
        yaw = torch.atan2(values[:, 6], values[:, 7])
        size = values[:, 3:6].exp()
        score = logits.float().sigmoid()
        z = values[:, 2]
        velocity = values[:, 8:]
        return torch.column_stack([xy, z, size, yaw, velocity, score, label])

    def _select(self, candidates: Tensor, score_threshold: float) -> Array:
        """Return the candidates that are within limits, score high enough and survive NMS."""
        config = self._config
        boxes = unstructured_to_structured(candidates.cpu().numpy(), BOX)
        low, high = config.grid.center_limits
        within = ((boxes["center"] >= low) & (boxes["center"] <= high)).all(axis=1)
        boxes = boxes[within & (boxes["score"] > score_threshold)]
        return boxes[rotated_nms_numpy(boxes, config.footprint_factors, config.nms_iou)]

    def _tensor(self, values: object) -> Tensor:
        return torch.as_tensor(np.asarray(values, np.float32), device=self._device)
