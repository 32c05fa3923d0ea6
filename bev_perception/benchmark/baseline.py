"""BEVDet4D as one writes it in plain PyTorch: Pillow, then eager FP32, with cached history.

It shares the networks and NMS with the product, and none of its geometry or other operators.
"""

from collections import deque

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.arrays import Array, Transform
from bev_perception.networks.bevdet import BevDet
from bev_perception.ops.crop import Crop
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
        settings = self._config.input_size, self._config.bgr_mean, self._config.bgr_std
        images = np.stack([preprocess_numpy(view.image, *settings) for view in frame.views])
        return self._tensor(images).permute(0, 3, 1, 2).contiguous()

    def detect(self, frame: Frame, images: Tensor, score_threshold: float) -> Array:
        heatmap, regression = self.head_maps(frame, images)
        return self._decode(heatmap, regression, score_threshold)

    @torch.no_grad()
    def head_maps(self, frame: Frame, images: Tensor) -> tuple[Tensor, ...]:
        bev = self._pool(frame, images)
        if self._config.past_frames:
            assert frame.odom_from_base is not None
            [current] = self._network.pre_process_stage(bev)
            past = [
                self._warp(old, np.linalg.inv(odom_from_old) @ frame.odom_from_base)
                for old, odom_from_old in self._past
            ]
            missing = self._config.past_frames - len(past)
            bev = torch.cat([current, *past, *[current] * missing], 1)
            self._past.appendleft((current, frame.odom_from_base))
        return self._network.bev_stage(bev)

    def _tensor(self, values: object) -> Tensor:
        return torch.as_tensor(np.asarray(values, np.float32), device=self._device)

    def _pool(self, frame: Frame, images: Tensor) -> Tensor:
        config, grid, views = self._config, self._config.grid, frame.views
        crop = self._tensor([Crop(v.image.size, config.input_size).input_from_image for v in views])
        k = self._tensor([view.intrinsics for view in views])
        pose = self._tensor([view.base_from_camera[:3] for view in views])
        pinhole = torch.stack([k[:, 0, 0], k[:, 1, 1], k[:, 0, 2], k[:, 1, 2]], 1)
        augmentation = self._tensor([[1, 0, 0, 1, 1]] * len(views))
        descriptors = torch.cat([pinhole, crop[:, :2].flatten(1), augmentation, pose.flatten(1)], 1)
        logits, context = self._network.image_stage(images, descriptors)

        axes = [np.linspace(0, side - 1, side // 16) for side in config.input_size[::-1]]
        d, v, u = torch.meshgrid(*map(self._tensor, [config.depths, *axes]), indexing="ij")
        base_from_pixel = pose[:, :, :3] @ (crop @ k).inverse()
        points = torch.einsum("nij,jdvu->ndvui", base_from_pixel, torch.stack([u * d, v * d, d]))
        points = (
            points + pose[:, None, None, None, :, 3] - self._tensor([*grid.origin, grid.z_range[0]])
        )
        cells = (
            points / self._tensor([grid.cell_size, grid.cell_size, np.ptp(grid.z_range)])
        ).long()
        inside = ((cells >= 0) & (cells < self._tensor([*grid.cells, 1]))).all(-1)
        lifted = logits.softmax(1)[..., None] * context.permute(0, 2, 3, 1)[:, None]
        x, y, _ = cells[inside].T
        pooled = lifted.new_zeros(grid.cells[0] * grid.cells[1], config.bev_channels)
        pooled.index_add_(0, y * grid.cells[0] + x, lifted[inside])
        return pooled.T.reshape(1, -1, grid.cells[1], grid.cells[0])

    def _warp(self, old: Tensor, old_from_current: Transform) -> Tensor:
        grid = self._config.grid
        origin, cells = self._tensor(grid.origin), self._tensor(grid.cells)
        indices = torch.meshgrid(*(self._tensor(np.arange(n)) for n in grid.cells), indexing="xy")
        motion = self._tensor(old_from_current)
        metres = (torch.stack(indices, -1) * grid.cell_size + origin) @ motion[:2, :2].T + motion[
            :2, 3
        ]
        normalised = (metres - origin) / grid.cell_size / (cells - 1) * 2 - 1
        return functional.grid_sample(old, normalised[None], align_corners=True)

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
