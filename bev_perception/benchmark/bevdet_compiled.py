"""BEVDet4D as fast as stock parts make it: nvJPEG, and compiled CUDA graphs in FP16."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.arrays import Array
from bev_perception.benchmark.bevdet_baseline import Baseline
from bev_perception.benchmark.compiling import compiled
from bev_perception.bevdet.framing import crop_for
from bev_perception.networks.bevdet import BevDet
from bev_perception.ops.crop import Crop
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.image import CompressedImage


class CompiledBaseline(Baseline):
    """It resizes by matrix products, and merges the head's branches. Without a GPU it is eager."""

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
        # Apart, so that another size of image does not compile the network again.
        self._resize, self._graph = compiled(self._resized, device), compiled(self._forward, device)

    @torch.no_grad()
    def run(self, frame: Frame, score_threshold: float) -> Array:
        torch.compiler.cudagraph_mark_step_begin()
        views = frame.present.values()
        filters = [self._filters(crop_for(view, self._config)) for view in views]
        images, rows = [view.image for view in views], [each[0] for each in filters]
        jpegs = [x.data for x in images if isinstance(x, CompressedImage) and x.is_whole_jpeg]
        if len(jpegs) == len(images) and self._device == "cuda":
            from torchvision.io import decode_jpeg

            files = [torch.frombuffer(data, dtype=torch.uint8) for data in jpegs]
            planes = [x[:, r] for x, r in zip(decode_jpeg(files, device="cuda"), rows, strict=True)]
        else:
            planes = [self._uploaded(x.decoded(), r) for x, r in zip(images, rows, strict=True)]
        inputs = self._resize(planes, [each[1:] for each in filters])
        past, candidates = self._graph(inputs, self._past, *self._geometry(frame))
        self._past = past.clone()
        return self._chosen(candidates, score_threshold)

    def _uploaded(self, raw: Any, rows: slice) -> Tensor:
        host = torch.from_numpy(raw.pixels[rows])
        host = host.pin_memory() if self._device == "cuda" else host
        pixels = host.to(self._device, non_blocking=True).permute(2, 0, 1)
        return pixels if raw.rgb_channels == (0, 1, 2) else pixels[list(raw.rgb_channels)]

    def _resized(self, planes: list[Tensor], filters: list[tuple[Tensor, Tensor]]) -> Tensor:
        resized = [
            down @ (rgb[:3].to(down.dtype) @ across).round().clamp(0, 255)
            for rgb, (down, across) in zip(planes, filters, strict=True)
        ]
        images = (torch.stack(resized).flip(1).round().clamp(0, 255) - self._mean) / self._std
        return images.to(self._past.dtype, memory_format=torch.channels_last)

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
