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

_RGB_CHANNELS = 0, 1, 2
_WHOLE_PIXELS = -1
"""The layout that tells reproject.cu that an image is neither a Bayer mosaic nor YUV."""
_BLOCK_COLUMNS = 32
_BLOCK_ROWS = 8

_RED_BLUE_SWAPS = {3: cv2.COLOR_RGB2BGR, 4: cv2.COLOR_RGBA2BGRA}
"""OpenCV's conversion that swaps red and blue, for each number of channels.

It runs on all cores, which takes less time than a plain copy on one.
"""
_CHANNEL_AFTER_SWAP = 2, 1, 0, 3
"""The index to which that swap moves each channel."""


def is_copied_on_all_cores(image: StoredImage) -> bool:
    """Tell whether `DeviceImage.copy_and_upload` spreads the copy of this image over all cores."""
    if not isinstance(image, RawImage):
        return False
    channels = image.pixels.shape[2]
    return channels in _RED_BLUE_SWAPS and image.pixels[0].flags.c_contiguous


class Format(NamedTuple):
    """All that decides which memory and kernels a `DeviceImage` needs."""

    crop: Crop | None
    """The crop, or None if the image is reprojected, which reads it as it was received."""
    size: tuple[int, int]
    """The width and height of the image."""
    shape: tuple[int, ...]
    """The shape of the bytes that are uploaded or decoded."""
    subsampling: str | None
    """The layout of a Bayer mosaic or of YUV, or None for whole pixels."""
    lens: Lens | None
    """The lens whose distortion is removed before the crop, if there is one."""

    @classmethod
    def of(cls, image: Image, cut: Crop | Reprojection) -> "Format":
        """Return the format of an image that is to be cut in this way."""
        crop = cut if isinstance(cut, Crop) else None
        lens = image.lens if crop and isinstance(image, DistortedImage) else None
        image = stored(image)
        subsampling = image.layout if isinstance(image, SubsampledImage) else None
        return cls(crop, image.size, _received_shape(image), subsampling, lens)


def _received_shape(image: StoredImage) -> tuple[int, ...]:
    """Return the shape of an image's bytes on the GPU, without decoding it."""
    if isinstance(image, RawImage):
        return image.pixels.shape
    width, height = image.size
    if isinstance(image, CompressedImage):
        return height, width, 3
    if isinstance(image.samples, RawImage):
        return image.planes().shape
    return height, width, 1  # It is a compressed Bayer mosaic.


class _Mask(NamedTuple):
    """A view's mask, and its copy on the GPU."""

    host: Array
    device: DeviceArray


class DeviceImage:
    """The memory and kernels for one camera's images, for as long as their format stays the same.

    An image is either copied to pinned memory and uploaded, or decoded straight into `received`.
    Both ways end with `finish`.
    """

    def __init__(self, gpu: CudaStream, format: Format) -> None:
        self.format = format
        self._gpu = gpu
        self.received = gpu.zeros(format.shape, np.uint8)
        """The image as it arrives on the GPU."""
        self._finished = self.received
        """The image after the last of `_steps`."""
        self._steps: list[Step] = []
        self._rows = slice(0, format.shape[0])
        """The rows in use. No others are uploaded."""
        self._mask: _Mask | None = None
        self._layout = _WHOLE_PIXELS
        """The subsampling's number in `Layout` of colour.cuh."""
        if format.subsampling:
            self._layout = list(CONVERSIONS).index(format.subsampling)
        if format.crop:
            self._prepare_crop(format.crop)

    def _prepare_crop(self, crop: Crop) -> None:
        """Upload the tap tables, and add the kernels that must run before preprocess.cu."""
        row_taps = crop.row_taps()
        self._column_taps = self._constant(crop.column_taps())
        self._row_taps = self._constant(row_taps)

        width, height = self.format.size
        if self.format.subsampling:
            self._add_kernel("convert_colour", self._layout, width, height, output_channels=3)
        if self.format.lens:
            corners, fractions = map(self._constant, self.format.lens.maps)
            channels = self._finished.shape[2]
            self._add_kernel(
                "undistort", corners, fractions, width, height, channels, output_channels=channels
            )
        if not self._steps:  # Those kernels read the whole image, but the crop alone may not.
            first_row = int(row_taps[0, 0])
            end_row = int(row_taps[1, -1])
            self._rows = slice(first_row, end_row)

    def expect(self, view: Reprojection) -> None:
        """Take the rows to upload, and the mask, from a view of the next image."""
        if not self.format.subsampling:
            self._rows = slice(*view.rows)
        if view.mask is None:
            self._mask = None
        elif not self._mask or self._mask.host is not view.mask:
            self._mask = _Mask(view.mask, self._constant(view.mask))

    def copy_and_upload(self, image: StoredImage) -> list[int]:
        """Do the work of `copy_to_pinned` and `upload`, on all cores if the image allows it."""
        if not is_copied_on_all_cores(image):
            return self.upload(self.copy_to_pinned(image))
        raw = image.decoded()
        swap = _RED_BLUE_SWAPS[raw.pixels.shape[2]]
        cv2.cvtColor(raw.pixels[self._rows], swap, self.pinned_rows())
        return self.upload([_CHANNEL_AFTER_SWAP[channel] for channel in raw.rgb_channels])

    def copy_to_pinned(self, image: StoredImage) -> Sequence[int]:
        """Copy the rows in use to pinned memory, and return their `rgb_channels`.

        Any thread may call this once `pinned_rows` has allocated that memory.
        """
        raw = RawImage(image.planes()) if isinstance(image, SubsampledImage) else image.decoded()
        # Copying whole pixels at a time matters when they lie apart, as in a point cloud.
        pixels_are_words = raw.pixels.shape[2] == 4 and raw.pixels.strides[2] == 1
        unit = np.uint32 if pixels_are_words else np.uint8
        self.pinned_rows().view(unit)[:] = raw.pixels[self._rows].view(unit)
        return raw.rgb_channels

    def pinned_rows(self) -> Array:
        """Return the pinned memory for the rows in use. The first call allocates it."""
        return self._pinned[: self._row_count]

    @property
    def _row_count(self) -> int:
        return self._rows.stop - self._rows.start

    @cached_property
    def _pinned(self) -> Array:
        # A reprojection's rows change with the camera's tilt, so it has room for them all.
        rows = self._row_count if self.format.crop else self.format.shape[0]
        return self._gpu.pinned((rows, *self.format.shape[1:]), np.uint8)

    def upload(self, rgb_channels: Sequence[int]) -> list[int]:
        """Queue the upload of the pinned rows, and `finish` the image."""
        self.received.upload(self.pinned_rows())
        return self.finish(self._rows.start, rgb_channels)

    def finish(self, first_row: int = 0, rgb_channels: Sequence[int] = _RGB_CHANNELS) -> list[int]:
        """Launch the kernels on what was received, and return fields that say where the pixels are.

        The fields are a `Source` of preprocess.cu, or the start of a `View` of reproject.cu.
        `first_row` is the image's row with which `received` starts.
        """
        for step in self._steps:
            step()
        _, width, pixel_bytes = self._finished.shape
        row_bytes = width * pixel_bytes
        # Kernels count rows from the top of the image, so they get the address row 0 would have.
        origin = self._finished.pointer - first_row * row_bytes
        pixel_fields = row_bytes, pixel_bytes, *rgb_channels
        if self.format.crop:
            return [origin, self._column_taps.pointer, self._row_taps.pointer, *pixel_fields]

        mask_address = self._mask.device.pointer if self._mask else 0
        _, height = self.format.size
        end_row = min(self._rows.stop, height)  # NV12 and NV21 have further rows, of colour.
        return [origin, *pixel_fields, self._layout, mask_address, self._rows.start, end_row]

    def _add_kernel(self, name: str, *arguments: DeviceArray | int, output_channels: int) -> None:
        """Add a kernel that reads the image as it is so far, and writes it to new memory."""
        width, height = self.format.size
        source = self._finished
        target = self._gpu.zeros((height, width, output_channels), np.uint8)
        blocks = ceil(width / _BLOCK_COLUMNS), ceil(height / _BLOCK_ROWS)
        threads = _BLOCK_COLUMNS, _BLOCK_ROWS
        kernels = self._gpu.kernels(name)
        self._steps.append(kernels.step(name, blocks, threads, source, *arguments, target))
        self._finished = target

    def _constant(self, values: Array) -> DeviceArray:
        array = self._gpu.zeros(values.shape, values.dtype)
        Program.write(array, values)
        return array
