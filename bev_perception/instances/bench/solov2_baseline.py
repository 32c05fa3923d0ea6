"""The baseline of SOLOv2, which is mmdet's algorithm in plain PyTorch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.arrays import Array
from bev_perception.benchmark.compiling import compiled
from bev_perception.instances.config import (
    BGR_MEAN,
    BGR_STD,
    GRIDS,
    MASK_RANKS,
    MOST_INSTANCES,
    STRIDES,
)
from bev_perception.instances.pytorch.solov2 import SoloV2
from bev_perception.ops.regions.mask_candidates import LEAST_SCORE
from bev_perception.results.instances.instances import Instances

_LEAST_AREAS = 8, 8, 16, 32, 32
"""The number of pixels that a mask from each grid must exceed, before it is enlarged."""
_MASK_THRESHOLD = 0.5
"""A mask is where its probability is above this."""
_GAUSSIAN_SIGMA = 2
"""The factor of the squared overlaps in the gaussian decay of Matrix NMS."""

Shape = tuple[int, int]
"""A height and a width."""


class SoloBaseline:
    """SOLOv2 as mmdet computes it. With `half` it runs in FP16, and `linear` picks that decay.

    Unlike mmdet, it also resizes on the GPU, and downloads one image of ids, not every mask.
    """

    name = "PyTorch"

    def __init__(self, network: SoloV2, device: str, half: bool, linear: bool = False) -> None:
        self._device = device
        self._dtype = torch.float16 if half else torch.float32
        self._linear = linear
        self._network = network.to(device=device, dtype=self._dtype)
        self._mean = torch.tensor(BGR_MEAN[::-1], device=device, dtype=self._dtype)[:, None, None]
        self._std = torch.tensor(BGR_STD[::-1], device=device, dtype=self._dtype)[:, None, None]
        least_area_by_cell = np.repeat(_LEAST_AREAS, np.square(GRIDS))
        self._least_areas = torch.tensor(least_area_by_cell, device=device)
        self._run_dense = self._dense_outputs

    def compile(self) -> None:
        """Compile the layers whose shapes are fixed."""
        self._network.to(memory_format=torch.channels_last)
        self._run_dense = compiled(self._dense_outputs, self._device)

    @torch.no_grad()
    def __call__(self, images: Sequence[Array], threshold: float) -> list[Instances]:
        """Return the instances in each RGB image. All must be of one size."""
        height, width = images[0].shape[:2]
        crop = self._network.config.crop((width, height))
        resized_shape = crop.resized_size[::-1]
        batch = torch.stack([torch.from_numpy(rgb).to(self._device) for rgb in images])
        planar = batch.permute(0, 3, 1, 2).to(device=self._device, dtype=self._dtype)
        resized = _resized(planar, resized_shape).round()
        right, bottom = np.subtract(crop.size, crop.resized_size).tolist()
        inputs = functional.pad((resized - self._mean) / self._std, (0, right, 0, bottom))
        return self.from_inputs(inputs.contiguous(), resized_shape, (height, width), threshold)

    @torch.no_grad()
    def from_inputs(
        self, inputs: Tensor, resized_shape: Shape, image_shape: Shape, threshold: float
    ) -> list[Instances]:
        """Return the instances in images that are already resized, normalised and padded."""
        instances = []
        for cell_scores, kernels, features in zip(*self._run_dense(inputs), strict=True):
            soft_masks, scores, labels = self._best_masks(cell_scores, kernels, features, threshold)
            masks = _enlarged_masks(soft_masks, resized_shape, image_shape)
            instances.append(self._instances(masks, scores, labels))
        return instances

    def maps(self, inputs: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return each grid's logits and kernels in turn, and the mask features."""
        coarsest_cells = inputs[..., :: STRIDES[-1], :: STRIDES[-1]]
        p2, p3, p4, p5, features = self._network.features_stage(
            inputs, _coordinates(coarsest_cells)
        )
        halved_p2 = _resized(p2, p3.shape[2:])
        enlarged_p6 = _resized(p5[..., ::2, ::2], p5.shape[2:])
        levels = halved_p2, p3, p4, p5, enlarged_p6
        grids = [
            _resized(torch.cat([level, _coordinates(level)], 1), side)
            for level, side in zip(levels, GRIDS, strict=True)
        ]
        return self._network.towers_stage(*grids), features

    def _dense_outputs(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the scores and the kernels of all grids' cells, and the mask features."""
        heads, features = self.maps(inputs)
        scores = _by_cell([_peak_scores(logits) for logits in heads[0::2]])
        kernels = _by_cell(heads[1::2])
        return scores, kernels, features

    def _best_masks(
        self, cell_scores: Tensor, kernels: Tensor, features: Tensor, threshold: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return one image's best masks as probabilities, with their scores and labels."""
        cells, labels = (cell_scores > LEAST_SCORE).nonzero().T
        soft_masks = (kernels[cells] @ features.flatten(1)).sigmoid()
        masks = soft_masks > _MASK_THRESHOLD
        areas = masks.sum(1)
        # Each score is multiplied by the mean probability within its mask.
        probability_sums = (soft_masks * masks).sum(1, dtype=torch.float32)
        scores = cell_scores[cells, labels] * probability_sums / areas

        large = (areas > self._least_areas[cells]).nonzero()[:, 0]
        ranked = large[scores[large].argsort(descending=True, stable=True)[:MASK_RANKS]]
        labels = labels[ranked]
        scores = scores[ranked]
        if len(ranked):
            scores = scores * self._decay(masks[ranked].float(), areas[ranked], labels)

        by_score = scores.argsort(descending=True, stable=True)
        count = min(int((scores > threshold).sum()), MOST_INSTANCES)
        best = by_score[:count]
        best_masks = soft_masks[ranked[best]].unflatten(1, features.shape[1:])
        return best_masks, scores[best], labels[best]

    def _decay(self, masks: Tensor, areas: Tensor, labels: Tensor) -> Tensor:
        """Return Matrix NMS's factor for the score of each mask. They come by falling score."""
        shared = masks @ masks.T
        union = areas + areas[:, None] - shared
        same_class = labels == labels[:, None]
        iou = (shared / union * same_class).triu(1)  # This is [better mask, worse mask].
        # A mask that a better one overlaps in its turn suppresses others less.
        largest = iou.amax(0)[:, None]
        if self._linear:
            decay = (1 - iou) / (1 - largest)
        else:
            decay = (_GAUSSIAN_SIGMA * (largest**2 - iou**2)).exp()
        return decay.nan_to_num(1).amin(0)

    def _instances(self, masks: Tensor, scores: Tensor, labels: Tensor) -> Instances:
        """Download the masks' boxes, and an image of the best mask's id at each pixel."""
        left, right = _extent(masks.any(1).byte())
        top, bottom = _extent(masks.any(2).byte())
        # One empty mask is added, since the maximum over no masks is undefined.
        covered, first = functional.pad(masks, (0, 0, 0, 0, 0, 1)).max(0)
        ids = ((first + 1) * covered).byte().cpu().numpy()
        rows = torch.column_stack([left, top, right, bottom, scores, labels]).cpu().numpy()
        return Instances(self._network.config.classes, rows, ids)


def _resized(maps: Tensor, shape: Any) -> Tensor:
    return functional.interpolate(maps, shape, mode="bilinear")


def _coordinates(maps: Tensor) -> Tensor:
    """Return two channels with the x and y of each cell of these maps, from -1 to 1."""
    batch, _, height, width = maps.shape
    down = torch.linspace(-1, 1, height, device=maps.device, dtype=maps.dtype)
    across = torch.linspace(-1, 1, width, device=maps.device, dtype=maps.dtype)
    y, x = torch.meshgrid(down, across, indexing="ij")
    return torch.stack([x, y]).expand(batch, -1, -1, -1)


def _peak_scores(logits: Tensor) -> Tensor:
    """Return a grid's scores, with 0 where the cell to the left, above, or both scores higher."""
    neighbourhood = functional.max_pool2d(logits, kernel_size=2, stride=1, padding=1)[..., :-1, :-1]
    return logits.sigmoid() * (neighbourhood == logits)


def _by_cell(grids: Sequence[Tensor]) -> Tensor:
    """Join the grids into [image, cell, channel]."""
    return torch.cat([grid.flatten(2) for grid in grids], 2).mT


def _enlarged_masks(soft_masks: Tensor, resized_shape: Shape, image_shape: Shape) -> Tensor:
    """Enlarge probabilities to the input, cut off its padding, and return masks of the image."""
    input_shape = [STRIDES[0] * side for side in soft_masks.shape[1:]]
    height, width = resized_shape
    unpadded = _resized(soft_masks[:, None], input_shape)[..., :height, :width]
    return _resized(unpadded, image_shape)[:, 0] > _MASK_THRESHOLD


def _extent(occupied: Tensor) -> tuple[Tensor, Tensor]:
    """Return each mask's first occupied line, and the one past its last, from [mask, line]."""
    return occupied.argmax(1), occupied.shape[1] - occupied.flip(1).argmax(1)
