"""BEVDet4D as one writes it in plain PyTorch: Pillow, then eager FP32, with cached history.

Its operators are those that training uses.
"""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from bev_perception.arrays import Array, Transform
from bev_perception.bevdet.framing import crop_for
from bev_perception.bevdet.geometry import RigGeometry, saved_from_current
from bev_perception.networks.bevdet import BevDet
from bev_perception.networks.differentiable import align, lift_pool
from bev_perception.ops.decode import BOX
from bev_perception.ops.preprocess import preprocess_numpy
from bev_perception.ops.rotated_nms import rotated_nms_numpy
from bev_perception.sensors.frame import Frame


class Baseline:
    """Its past frames are the previous calls, so give it frames at the interval of training."""

    def __init__(self, network: BevDet, device: str) -> None:
        self._network, self._config, self._device = network.to(device), network.config, device
        self._past: deque[tuple[Tensor, Transform]] = deque(maxlen=self._config.past_frames)

    def preprocess(self, frame: Frame) -> Tensor:
        config = self._config
        images = [
            preprocess_numpy(view.image, crop_for(view, config), config.bgr_mean, config.bgr_std)
            for view in frame.present.values()
        ]
        return self._tensor(images).permute(0, 3, 1, 2).contiguous()

    def detect(self, frame: Frame, images: Tensor, score_threshold: float) -> Array:
        heatmap, regression = self.head_maps(frame, images)
        return self._decode(heatmap, regression, score_threshold)

    @torch.no_grad()
    def head_maps(self, frame: Frame, images: Tensor) -> tuple[Tensor, ...]:
        config, rig = self._config, RigGeometry(frame.present.values(), self._config)
        logits, context = self._network.image_stage(images, self._tensor(rig.descriptors()))
        matrices, depths = self._tensor([rig.cell_from_frustum()]), self._tensor(config.depths)
        bev = lift_pool(logits, context, matrices, depths, config.grid.cells)
        if config.past_frames:
            assert frame.odom_from_base is not None
            [current] = self._network.pre_process_stage(bev)
            past = [
                align(
                    old, self._tensor([saved_from_current(config.grid, pose, frame.odom_from_base)])
                )
                for old, pose in self._past
            ]
            bev = torch.cat([current, *past, *[current] * (config.past_frames - len(past))], 1)
            self._past.appendleft((current, frame.odom_from_base))
        return self._network.bev_stage(bev)

    def _tensor(self, values: object) -> Tensor:
        return torch.as_tensor(np.asarray(values, np.float32), device=self._device)

    def _decode(self, heatmap: Tensor, regression: Tensor, score_threshold: float) -> Array:
        config, grid = self._config, self._config.grid
        scores, best = heatmap.sigmoid().flatten().topk(config.max_boxes)
        label, y, x = torch.unravel_index(best, heatmap.shape[1:])
        values = regression[0, :, y, x].T
        xy = (torch.stack([x, y], 1) + values[:, :2]) * grid.cell_size + self._tensor(grid.origin)
        fields = {
            "center": torch.cat([xy, values[:, 2:3]], 1),
            "size": values[:, 3:6].exp(),
            "yaw": torch.atan2(values[:, 6], values[:, 7]),
            "velocity": values[:, 8:],
            "score": scores,
            "label": label,
        }
        boxes = np.zeros(config.max_boxes, BOX)
        for name, field in fields.items():
            boxes[name] = field.cpu().numpy()
        low, high = grid.center_limits
        within = ((boxes["center"] >= low) & (boxes["center"] <= high)).all(axis=1)
        boxes = boxes[within & (boxes["score"] > score_threshold)]
        return boxes[rotated_nms_numpy(boxes, np.array([*config.classes.values()]), config.nms_iou)]
