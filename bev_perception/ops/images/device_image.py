"""One camera's memory on the GPU, and the kernels that make its images plain pinhole pictures."""

from collections.abc import Sequence
from functools import cached_property
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.gpu import CudaStream, DeviceArray
from bev_perception.compute.program import Program, Step
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.images.reprojection import Reprojection
from bev_perception.sensors.cameras.lens import Lens
from bev_perception.sensors.image import (
    CONVERSIONS,
    CompressedImage,
    DistortedImage,
    Image,
    RawImage,
    StoredImage,
    SubsampledImage,
    stored,
)

SOURCE_FIELDS = 8
"""The 64-bit fields of `Source` in preprocess.cu."""
RGB = 0, 1, 2
_THREADS = 32, 8
_SWAPS = {3: cv2.COLOR_RGB2BGR, 4: cv2.COLOR_RGBA2BGRA}
"""OpenCV swaps red and blue on all cores, which takes less time than a plain copy on one."""


def spreads_over_cores(image: StoredImage) -> bool:
    """Whether `send` does."""
    if not isinstance(image, RawImage):
        return False
    return image.pixels.shape[2] in _SWAPS and image.pixels[0].flags.c_contiguous


class Format(NamedTuple):
    crop: Crop | None
    """None if the image is reprojected, which reads it as it was received."""
    size: tuple[int, int]
    shape: tuple[int, ...]
    """Of what is uploaded or decoded."""
    subsampling: str | None
    lens: Lens | None

    @classmethod
    def of(cls, image: Image, cut: Crop | Reprojection) -> "Format":
        crop = cut if isinstance(cut, Crop) else None
        lens = image.lens if crop and isinstance(image, DistortedImage) else None
        image, (width, height) = stored(image), image.size
        if isinstance(image, SubsampledImage):
            raw = isinstance(image.samples, RawImage)
            shape = image.planes().shape if raw else (height, width, 1)
            return cls(crop, image.size, shape, image.layout, lens)
        shape = (height, width, 3) if isinstance(image, CompressedImage) else image.pixels.shape
        return cls(crop, image.size, shape, None, lens)


class DeviceImage:
    def __init__(self, gpu: CudaStream, format: Format) -> None:
        self.format, self._gpu = format, gpu
        crop, (width, height), shape, subsampling, lens = format
        self.received = self._plain = gpu.zeros(shape, np.uint8)
        self._layout = list(CONVERSIONS).index(subsampling) if subsampling else -1
        self._steps: list[Step] = []
        self._rows = slice(0, shape[0])
        self._mask: tuple[Array, DeviceArray] | None = None
        if not crop:
            return
        row_taps = crop.row_taps()
        self._taps = [self._constant(taps) for taps in (crop.column_taps(), row_taps)]
        if subsampling:
            self._add_kernel("convert_colour", 3, self._layout, width, height)
        if lens:
            maps, channels = map(self._constant, lens.maps), self._plain.shape[2]
            self._add_kernel("undistort", channels, *maps, width, height, channels)
        if not self._steps:
            self._rows = slice(int(row_taps[0, 0]), int(row_taps[1, -1]))

    def expect(self, view: Reprojection) -> None:
        """Take the rows to upload, and the mask, from a view of the next image."""
        if not self.format.subsampling:
            self._rows = slice(*view.rows)
        if view.mask is None:
            self._mask = None
        elif not self._mask or self._mask[0] is not view.mask:
            self._mask = view.mask, self._constant(view.mask)

    def send(self, image: StoredImage) -> list[int]:
        """`stage` and `upload`."""
        if not spreads_over_cores(image):
            return self.upload(self.stage(image))
        raw = image.decoded()
        cv2.cvtColor(raw.pixels[self._rows], _SWAPS[raw.pixels.shape[2]], self.staging)
        return self.upload([(2, 1, 0, 3)[channel] for channel in raw.rgb_channels])

    def stage(self, image: StoredImage) -> Sequence[int]:
        """Copy the rows in use to pinned memory, on any thread. Returns their `rgb_channels`."""
        raw = RawImage(image.planes()) if isinstance(image, SubsampledImage) else image.decoded()
        # Whole pixels at a time, which matters when they lie apart, as in a cloud.
        words = raw.pixels.shape[2] == 4 and raw.pixels.strides[2] == 1
        kind = np.uint32 if words else np.uint8
        self.staging.view(kind)[:] = raw.pixels[self._rows].view(kind)
        return raw.rgb_channels

    @property
    def staging(self) -> Array:
        return self._pinned[: self._rows.stop - self._rows.start]

    @cached_property
    def _pinned(self) -> Array:
        """A reprojection's rows change with the camera's tilt, so it has room for them all."""
        rows = self._rows.stop - self._rows.start if self.format.crop else self.format.shape[0]
        return self._gpu.pinned((rows, *self.format.shape[1:]), np.uint8)

    def upload(self, rgb_channels: Sequence[int]) -> list[int]:
        self.received.upload(self.staging)
        return self.source(self._rows.start, rgb_channels)

    def source(self, first_row: int = 0, rgb_channels: Sequence[int] = RGB) -> list[int]:
        """Launch the kernels on what was received, and say where the pixels are.

        That is a `Source` of preprocess.cu, or the start of a `View` of reproject.cu.
        """
        for step in self._steps:
            step()
        _, width, pixel_bytes = self._plain.shape
        row_bytes = width * pixel_bytes
        origin = self._plain.pointer - first_row * row_bytes
        if not self.format.crop:
            mask = self._mask[1].pointer if self._mask else 0
            rows = self._rows.start, min(self._rows.stop, self.format.size[1])
            return [origin, row_bytes, pixel_bytes, *rgb_channels, self._layout, mask, *rows]
        taps = [table.pointer for table in self._taps]
        return [origin, *taps, row_bytes, pixel_bytes, *rgb_channels]

    def _add_kernel(self, name: str, channels: int, *arguments: DeviceArray | int) -> None:
        width, height = self.format.size
        source, self._plain = self._plain, self._gpu.zeros((height, width, channels), np.uint8)
        blocks = ceil(width / _THREADS[0]), ceil(height / _THREADS[1])
        plugin = self._gpu.kernels(name)
        self._steps.append(plugin.step(name, blocks, _THREADS, source, *arguments, self._plain))

    def _constant(self, values: Array) -> DeviceArray:
        array = self._gpu.zeros(values.shape, values.dtype)
        Program.write(array, values)
        return array
