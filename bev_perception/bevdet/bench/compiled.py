"""BEVDet4D as fast as stock parts make it: nvJPEG, and compiled CUDA graphs in FP16."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.arrays import Array
from bev_perception.benchmark.compiling import compiled
from bev_perception.bevdet.bench.baseline import Baseline
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.bevdet.views.framing import NetworkView
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.images.reprojection import Reprojection
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.image import CompressedImage, Image, RawImage, stored

_ROW_MULTIPLE = 8
"""The multiple of rows that tensor cores want in a matrix product."""
_OFF_THE_IMAGE = 9
"""A coordinate of `grid_sample` that lies far outside its range of -1 to 1."""


class _Resampling(NamedTuple):
    """The way in which one view is made from its camera's image."""

    rows: slice
    """The rows of the image that are in use."""
    operands: tuple[Tensor, ...]
    """A crop's two filters, which multiply those rows from each side, or a reprojection's grid."""


class CompiledBaseline(Baseline):
    """A baseline that resizes by matrix products, levels by cached grids, and merges its head.

    Without a GPU it is eager.
    """

    name = "nvJPEG and compiled FP16 PyTorch"

    def __init__(self, network: BevDet, device: str) -> None:
        dtype = torch.float16 if device == "cuda" else torch.float32
        merged: Any = network.for_export().requires_grad_(False)
        super().__init__(merged.to(dtype, memory_format=torch.channels_last), device)
        self._mean = self._tensor(self._config.bgr_mean)[:, None, None]
        self._std = self._tensor(self._config.bgr_std)[:, None, None]
        self._crop_resampling = cache(self._make_crop_resampling)
        self._grids: dict[object, Tensor] = {}
        # They are compiled apart, so that another size of image does not compile the network again.
        self._compiled_inputs = compiled(self._network_inputs, device)
        self._compiled_forward = compiled(self._forward, device)

    @torch.no_grad()
    def run(self, frame: Frame, score_threshold: float) -> Array:
        torch.compiler.cudagraph_mark_step_begin()
        by_place = self.views(frame)
        views = list(by_place.values())
        resamplings = [self._resampling(view) for view in views]
        planes = self._planes_of_views(views, resamplings)
        images = self._compiled_inputs(planes, [resampling.operands for resampling in resamplings])
        geometry = self._advance_geometry(frame, by_place)
        past, candidates = self._compiled_forward(images, self._past, *geometry)
        self._past = past.clone()  # The graph's next run overwrites its results.
        return self._select(candidates, score_threshold)

    def _planes_of_views(
        self, views: Sequence[NetworkView], resamplings: Sequence[_Resampling]
    ) -> list[Tensor]:
        """Return the rows that each view reads of its image, as [RGB, row, column].

        A camera's image is decoded once, however many views it gives.
        """
        images: dict[int, Image] = {}
        rows: dict[int, slice] = {}
        for view, resampling in zip(views, resamplings, strict=True):
            image = view.source.image
            images[view.camera] = image if isinstance(view.cut, Crop) else stored(image)
            rows[view.camera] = resampling.rows
        planes = self._decode(list(images.values()), list(rows.values()))
        planes_by_camera = dict(zip(images, planes, strict=True))
        return [planes_by_camera[view.camera] for view in views]

    def _decode(self, images: Sequence[Image], rows: Sequence[slice]) -> list[Tensor]:
        """Return those rows of each image on the device. A GPU decodes them if all are JPEG."""
        jpegs = [
            image.data
            for image in images
            if isinstance(image, CompressedImage) and image.is_whole_jpeg
        ]
        if len(jpegs) == len(images) and self._device == "cuda":
            from torchvision.io import decode_jpeg

            files = [torch.frombuffer(data, dtype=torch.uint8) for data in jpegs]
            decoded = decode_jpeg(files, device="cuda")
            return [planes[:, used] for planes, used in zip(decoded, rows, strict=True)]
        return [
            self._upload(image.decoded(), used) for image, used in zip(images, rows, strict=True)
        ]

    def _upload(self, raw: RawImage, rows: slice) -> Tensor:
        host = torch.from_numpy(raw.pixels[rows])
        if self._device == "cuda":
            host = host.pin_memory()
        planes = host.to(self._device, non_blocking=True).permute(2, 0, 1)
        if raw.rgb_channels == (0, 1, 2):
            return planes
        return planes[list(raw.rgb_channels)]

    def _network_inputs(self, planes: list[Tensor], operands: list[tuple[Tensor, ...]]) -> Tensor:
        """Resample and normalise each view's planes, given the operands of its `_Resampling`."""
        resampled = []
        for view_planes, view_operands in zip(planes, operands, strict=True):
            rgb = view_planes[:3]
            if len(view_operands) == 2:
                resampled.append(_filtered(rgb, *view_operands))
            else:
                resampled.append(self._sampled(rgb, *view_operands))
        bgr = torch.stack(resampled).flip(1).round().clamp(0, 255)
        images = (bgr - self._mean) / self._std
        return images.to(self._past.dtype, memory_format=torch.channels_last)

    def _sampled(self, rgb: Tensor, grid: Tensor) -> Tensor:
        """Average the grid's samples for each pixel. Those off the image have the mean colour."""
        width, height = self._config.input_size
        rgb_mean = self._mean.flip(0)
        samples = functional.grid_sample((rgb - rgb_mean)[None], grid, align_corners=False)
        return functional.adaptive_avg_pool2d(samples, (height, width))[0] + rgb_mean

    def _forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next frame's past and the candidates, from the inputs of `_run_network`."""
        past, heatmap, regression = self._run_network(*inputs)
        return past, self._candidates(heatmap, regression)

    def _resampling(self, view: NetworkView) -> _Resampling:
        if isinstance(view.cut, Crop):
            return self._crop_resampling(view.cut)
        cut = view.cut
        key = cut.source, cut.stretch, cut.camera_from_level.tobytes()
        if key not in self._grids:
            self._grids[key] = self._make_grid(cut)
        return _Resampling(slice(*cut.rows), (self._grids[key],))

    def _make_grid(self, cut: Reprojection) -> Tensor:
        """Return where each sample lies in the rows in use, for `grid_sample`."""
        first_row, end_row = cut.rows
        image_width, _ = cut.source.size
        column, row, seen = cut.sample_sources()
        across = (column + 0.5) / image_width
        down = (row + 0.5 - first_row) / (end_row - first_row)
        grid = 2 * np.dstack([across, down]) - 1
        return self._tensor(np.where(seen[..., None], grid, _OFF_THE_IMAGE)[None])

    def _make_crop_resampling(self, crop: Crop) -> _Resampling:
        across = _filter(crop.source_size[0], crop.resized_size[0], crop.left, crop.size[0])
        down = _filter(crop.source_size[1], crop.resized_size[1], crop.top, crop.size[1])
        used_rows = down.any(0).nonzero()
        first_row = int(used_rows[0])
        end_row = int(used_rows[-1]) + 1
        padding = -(end_row - first_row) % _ROW_MULTIPLE
        rows = slice(max(first_row - padding, 0), end_row)
        from_left = down[:, rows].contiguous().to(self._past)
        from_right = across.T.contiguous().to(self._past)
        return _Resampling(rows, (from_left, from_right))


def _filtered(rgb: Tensor, from_left: Tensor, from_right: Tensor) -> Tensor:
    """Resize across and then down. As in Pillow, the first pass is rounded to bytes."""
    narrowed = (rgb.to(from_left.dtype) @ from_right).round().clamp(0, 255)
    return from_left @ narrowed


def _filter(source: int, resized: int, start: int, size: int) -> Tensor:
    """Return the matrix [size, source] that resizes one axis and crops it from `start`.

    The weights are those of PyTorch's antialiased bicubic resize.
    """
    weights = functional.interpolate(
        torch.eye(source)[None, None], (resized, source), mode="bicubic", antialias=True
    )
    return functional.pad(weights[0, 0], (0, 0, -start, start + size - resized))
