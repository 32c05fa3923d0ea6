"""The 2D models in PyTorch, FP16 on a GPU: torchvision's Faster R-CNN, and mmdet's SOLOv2."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.arrays import Array
from bev_perception.benchmark.compiling import compiled
from bev_perception.instances.config import BGR_MEAN, BGR_STD, GRIDS, MOST_INSTANCES
from bev_perception.instances.pytorch.faster_rcnn import FasterRcnn
from bev_perception.instances.pytorch.solov2 import SoloV2
from bev_perception.results.instances.instances import Instances


class TorchvisionBaseline:
    name = "torchvision"

    def __init__(self, network: FasterRcnn, device: str, half: bool, proposals: int = 1000) -> None:
        from torchvision import models, ops

        config, self._device, self._half = network.config, device, half
        block = models.resnet.BasicBlock if config.basic_blocks else models.resnet.Bottleneck
        body = models.ResNet(
            block,
            config.backbone_blocks,
            norm_layer=lambda n: ops.FrozenBatchNorm2d(n, config.norm_epsilon),
        )
        self._classes, self.model = (
            config.classes,
            models.detection.FasterRCNN(
                models.detection.backbone_utils._resnet_fpn_extractor(body, 0),
                len(config.classes) + 1,
                *config.side_limits[::-1],
                rpn_post_nms_top_n_test=proposals,
            ),
        )
        self.model.load_state_dict(network.state_dict())
        self.model.eval().to(device, memory_format=torch.channels_last)

    def compile(self) -> None:
        """The layers whose shapes are fixed."""
        self.model.backbone.forward = compiled(self.model.backbone.forward, self._device)
        self.model.rpn.head.forward = compiled(self.model.rpn.head.forward, self._device)

    @torch.no_grad()
    def __call__(self, images: Sequence[Array], threshold: float) -> list[Instances]:
        torch.compiler.cudagraph_mark_step_begin()
        self.model.roi_heads.score_thresh = threshold
        inputs = [torch.from_numpy(each).to(self._device).permute(2, 0, 1) / 255 for each in images]
        with torch.autocast(self._device, torch.float16, self._half):
            results = self.model(inputs)
        arrays = (torch.column_stack([r["boxes"], r["scores"], r["labels"] - 1]) for r in results)
        return [Instances(self._classes, each.cpu().numpy()) for each in arrays]


def _resized(x: Tensor, size: Any) -> Tensor:
    return functional.interpolate(x, size, mode="bilinear")


def _coordinates(x: Tensor) -> Tensor:
    lines = (torch.linspace(-1, 1, side, device=x.device, dtype=x.dtype) for side in x.shape[2:])
    return torch.stack(torch.meshgrid(*lines, indexing="ij")[::-1]).expand(len(x), -1, -1, -1)


class SoloBaseline:
    """Unlike mmdet, it also resizes on the GPU, and downloads one image of ids, not every mask."""

    name = "PyTorch"

    def __init__(self, network: SoloV2, device: str, half: bool, linear: bool = False) -> None:
        self._kind: Any = {"device": device, "dtype": torch.float16 if half else torch.float32}
        self._network, self._linear = network.to(**self._kind), linear
        self._mean, self._std = (
            torch.tensor(x[::-1], **self._kind)[:, None, None] for x in (BGR_MEAN, BGR_STD)
        )
        areas = np.repeat([8, 8, 16, 32, 32], np.square(GRIDS))
        self._least_areas, self._dense = torch.tensor(areas, device=device), self._dense_outputs

    def compile(self) -> None:
        """The layers whose shapes are fixed."""
        self._network.to(memory_format=torch.channels_last)
        self._dense = compiled(self._dense_outputs, self._kind["device"])

    @torch.no_grad()
    def __call__(self, images: Sequence[Array], threshold: float) -> list[Instances]:
        size = images[0].shape[:2]
        crop = self._network.config.crop((size[1], size[0]))
        batch = torch.stack([torch.from_numpy(each).to(self._kind["device"]) for each in images])
        scaled = _resized(
            batch.permute(0, 3, 1, 2).to(**self._kind), crop.resized_size[::-1]
        ).round()
        right, bottom = np.subtract(crop.size, crop.resized_size).tolist()
        inputs = functional.pad((scaled - self._mean) / self._std, (0, right, 0, bottom))
        return self.from_inputs(inputs.contiguous(), crop.resized_size[::-1], size, threshold)

    @torch.no_grad()
    def from_inputs(
        self, inputs: Tensor, cropped: Any, size: Any, threshold: float
    ) -> list[Instances]:
        chosen = (self._choose(*each, threshold) for each in zip(*self._dense(inputs), strict=True))
        return [self._paint(*each, cropped, size) for each in chosen]

    def _dense_outputs(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        heads, features = self.maps(inputs)
        peaks = [
            x.sigmoid() * (functional.max_pool2d(x, 2, 1, 1)[..., :-1, :-1] == x)
            for x in heads[::2]
        ]
        scores, kernels = (
            torch.cat([x.flatten(2) for x in maps], 2).mT for maps in (peaks, heads[1::2])
        )
        return scores, kernels, features

    def maps(self, inputs: Tensor) -> tuple[list[Tensor], Tensor]:
        """The towers' outputs, and the mask features."""
        coordinates = _coordinates(inputs[..., ::32, ::32])
        p2, p3, p4, p5, features = self._network.features_stage(inputs, coordinates)
        levels = _resized(p2, p3.shape[2:]), p3, p4, p5, _resized(p5[..., ::2, ::2], p5.shape[2:])
        grids = (
            _resized(torch.cat([x, _coordinates(x)], 1), n)
            for x, n in zip(levels, GRIDS, strict=True)
        )
        return self._network.towers_stage(*grids), features

    def _choose(
        self, scores: Tensor, kernels: Tensor, features: Tensor, threshold: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        cells, labels = (scores > 0.1).nonzero().T
        soft = (kernels[cells] @ features.flatten(1)).sigmoid()
        hard = soft > 0.5
        areas = hard.sum(1)
        scores = scores[cells, labels] * (soft * hard).sum(1, dtype=torch.float32) / areas
        large = (areas > self._least_areas[cells]).nonzero()[:, 0]
        order = large[scores[large].argsort(descending=True, stable=True)[:500]]
        masks, areas, labels, scores = (
            hard[order].float(),
            areas[order],
            labels[order],
            scores[order],
        )
        if len(order):
            shared = masks @ masks.T
            iou = (shared / (areas + areas[:, None] - shared) * (labels == labels[:, None])).triu(1)
            largest = iou.amax(0)[:, None]
            decay = (1 - iou) / (1 - largest) if self._linear else (2 * (largest**2 - iou**2)).exp()
            scores = scores * decay.nan_to_num(1).amin(0)
        best = scores.argsort(descending=True, stable=True)[
            : min(int((scores > threshold).sum()), MOST_INSTANCES)
        ]
        return soft[order[best]].unflatten(1, features.shape[1:]), scores[best], labels[best]

    def _paint(
        self, soft: Tensor, scores: Tensor, labels: Tensor, cropped: Any, size: Any
    ) -> Instances:
        enlarged = _resized(soft[:, None], [4 * side for side in soft.shape[1:]])
        masks = _resized(enlarged[..., : cropped[0], : cropped[1]], size)[:, 0] > 0.5
        lines = masks.any(1).byte(), masks.any(2).byte()
        edges = [x.argmax(1) for x in lines] + [x.shape[1] - x.flip(1).argmax(1) for x in lines]
        covered, first = functional.pad(masks, (0, 0, 0, 0, 0, 1)).max(0)
        ids = ((first + 1) * covered).byte().cpu().numpy()
        array = torch.column_stack([*edges, scores, labels]).cpu().numpy()
        return Instances(self._network.config.classes, array, ids)
