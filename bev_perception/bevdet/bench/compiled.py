"""BEVDet4D as fast as stock parts make it: nvJPEG, and compiled CUDA graphs in FP16."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.arrays import Array
from bev_perception.benchmark.compiling import compiled
from bev_perception.bevdet.bench.baseline import Baseline
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.images.reprojection import Reprojection
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.image import CompressedImage, stored


class CompiledBaseline(Baseline):
    """It resizes by matrix products, levels by cached grids, and merges the head's branches.

    Without a GPU it is eager.
    """

    name = "nvJPEG and compiled FP16 PyTorch"

    def __init__(self, network: BevDet, device: str) -> None:
        dtype = torch.float16 if device == "cuda" else torch.float32
        merged: Any = network.for_export().requires_grad_(False)
        super().__init__(merged.to(dtype, memory_format=torch.channels_last), device)
        config = self._config
        self._mean, self._std = (
            self._tensor(x)[:, None, None] for x in (config.bgr_mean, config.bgr_std)
        )
        self._filters = cache(self._make_filters)
        self._grids: dict[object, Tensor] = {}
        # Apart, so that another size of image does not compile the network again.
        self._resize, self._graph = compiled(self._resized, device), compiled(self._forward, device)

    @torch.no_grad()
    def run(self, frame: Frame, score_threshold: float) -> Array:
        torch.compiler.cudagraph_mark_step_begin()
        views = self.views(frame)
        ways = [
            self._filters(cut) if isinstance(cut := view.cut, Crop) else self._grid(cut)
            for view in views.values()
        ]
        # A camera's image is decoded once, however many views it gives.
        firsts = {
            view.camera: (view, way[0]) for view, way in zip(views.values(), ways, strict=True)
        }
        images = [
            view.source.image if isinstance(view.cut, Crop) else stored(view.source.image)
            for view, _ in firsts.values()
        ]
        rows = [each for _, each in firsts.values()]
        jpegs = [x.data for x in images if isinstance(x, CompressedImage) and x.is_whole_jpeg]
        if len(jpegs) == len(images) and self._device == "cuda":
            from torchvision.io import decode_jpeg

            files = [torch.frombuffer(data, dtype=torch.uint8) for data in jpegs]
            planes = [x[:, r] for x, r in zip(decode_jpeg(files, device="cuda"), rows, strict=True)]
        else:
            planes = [self._uploaded(x.decoded(), r) for x, r in zip(images, rows, strict=True)]
        plane_of = dict(zip(firsts, planes, strict=True))
        planes = [plane_of[view.camera] for view in views.values()]
        inputs = self._resize(planes, [way[1:] for way in ways])
        past, candidates = self._graph(inputs, self._past, *self._geometry(frame, views))
        self._past = past.clone()
        return self._chosen(candidates, score_threshold)

    def _uploaded(self, raw: Any, rows: slice) -> Tensor:
        host = torch.from_numpy(raw.pixels[rows])
        host = host.pin_memory() if self._device == "cuda" else host
        pixels = host.to(self._device, non_blocking=True).permute(2, 0, 1)
        return pixels if raw.rgb_channels == (0, 1, 2) else pixels[list(raw.rgb_channels)]

    def _resized(self, planes: list[Tensor], ways: list[tuple[Tensor, ...]]) -> Tensor:
        """Each way is either two filters or one grid."""
        resized = [
            way[0] @ (rgb[:3].to(way[0].dtype) @ way[1]).round().clamp(0, 255)
            if len(way) == 2
            else self._sampled(rgb[:3], way[0])
            for rgb, way in zip(planes, ways, strict=True)
        ]
        images = (torch.stack(resized).flip(1).round().clamp(0, 255) - self._mean) / self._std
        return images.to(self._past.dtype, memory_format=torch.channels_last)

    def _sampled(self, rgb: Tensor, grid: Tensor) -> Tensor:
        mean = self._mean.flip(0)
        samples = functional.grid_sample((rgb - mean)[None], grid, align_corners=False)
        return functional.adaptive_avg_pool2d(samples, self._config.input_size[::-1])[0] + mean

    def _grid(self, view: Reprojection) -> tuple[slice, Tensor]:
        """The rows in use, and where in them each sample lies, for `grid_sample`."""
        key, (first, end) = (view.source, view.stretch, view.camera_from_level.tobytes()), view.rows
        if key not in self._grids:
            column, row, seen = view.sample_sources()
            grid = np.dstack(
                [(column + 0.5) / view.source.size[0], (row + 0.5 - first) / (end - first)]
            )
            self._grids[key] = self._tensor(np.where(seen[..., None], 2 * grid - 1, 9)[None])
        return slice(first, end), self._grids[key]

    def _forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        past, *maps = self._maps(*inputs)
        return past, self._candidates(*maps)

    def _make_filters(self, crop: Crop) -> tuple[slice, Tensor, Tensor]:
        """The rows in use, and the matrices that multiply them from the left and the right."""
        across, down = (
            _filter(crop.source_size[axis], crop.resized_size[axis], start, crop.size[axis])
            for axis, start in enumerate((crop.left, crop.top))
        )
        used = down.any(0).nonzero()
        last = int(used[-1]) + 1
        rows = slice(max(int(used[0]) - -(last - int(used[0])) % 8, 0), last)  # For tensor cores.
        down, across = (x.contiguous().to(self._past) for x in (down[:, rows], across.T))
        return rows, down, across


def _filter(source: int, resized: int, start: int, size: int) -> Tensor:
    """[size, source], of PyTorch's antialiased bicubic resize."""
    weights = functional.interpolate(
        torch.eye(source)[None, None], (resized, source), mode="bicubic", antialias=True
    )
    return functional.pad(weights[0, 0], (0, 0, -start, start + size - resized))
