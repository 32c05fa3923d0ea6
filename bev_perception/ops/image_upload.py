"""Brings images to the GPU, decoding JPEGs there, and describes them to preprocess.cu."""

from collections.abc import Sequence
from concurrent.futures import Executor, wait
from functools import cached_property
from typing import Any

import numpy as np

from bev_perception import extras
from bev_perception.arrays import Array
from bev_perception.errors import InputError
from bev_perception.ops.crop import Crop
from bev_perception.ops.gpu import Gpu
from bev_perception.sensors.image import CompressedImage, Image, RawImage, require_size

with extras.installed_by(extras.CUDA):
    from nvidia import nvimgcodec

SOURCE_FIELDS = 8
"""The 64-bit fields of `Source` in preprocess.cu."""


class _Slot:
    """Device memory for the images of one camera."""

    def __init__(self, gpu: Gpu, crop: Crop, pixel_bytes: int) -> None:
        self.layout = crop, pixel_bytes
        width, height = crop.source_size
        column_taps, row_taps = crop.column_taps(), crop.row_taps()
        self._first_row = int(row_taps[0, 0])
        self._pixels = gpu.zeros((height, width, pixel_bytes), np.uint8)
        self._taps = [gpu.zeros(taps.shape, np.int32) for taps in (column_taps, row_taps)]
        self._taps[0].upload(column_taps)
        self._taps[1].upload(row_taps)
        gpu.wait()

    @cached_property
    def jpeg_target(self) -> Any:
        return nvimgcodec.as_image(self._pixels, cuda_stream=self._pixels.gpu.stream_handle)

    @cached_property
    def staging(self) -> Array:
        """Pinned memory for the rows that the crop reads."""
        height, *row_shape = self._pixels.shape
        return self._pixels.gpu.pinned((height - self._first_row, *row_shape), np.uint8)

    def upload(self, rgb_channels: Sequence[int]) -> list[int]:
        self._pixels.upload(self.staging)
        return self.source(self._first_row, rgb_channels)

    def source(self, first_row: int = 0, rgb_channels: Sequence[int] = (0, 1, 2)) -> list[int]:
        _, width, pixel_bytes = self._pixels.shape
        row_bytes = width * pixel_bytes
        origin = self._pixels.pointer - first_row * row_bytes
        taps = [table.pointer for table in self._taps]
        return [origin, *taps, row_bytes, pixel_bytes, *rgb_channels]


class ImageUpload:
    """Memory is allocated only when a camera's size or format changes."""

    def __init__(self, gpu: Gpu, input_size: tuple[int, int], threads: Executor) -> None:
        self._gpu, self._input_size, self._threads = gpu, input_size, threads
        self._slots: dict[int, _Slot] = {}
        self._decoder = nvimgcodec.Decoder(device_id=0)
        # The calibration describes the pixels as they are stored.
        self._options = nvimgcodec.DecodeParams(apply_exif_orientation=False)

    def __call__(self, images: Sequence[Image], sources: Array) -> None:
        jpegs, copies = [], []
        try:
            for camera, image in enumerate(images):
                pixel_bytes = image.pixels.shape[2] if isinstance(image, RawImage) else 3
                slot = self._slot(camera, image.size, pixel_bytes)
                if isinstance(image, CompressedImage) and image.is_whole_jpeg:
                    sources[camera] = slot.source()
                    jpegs.append((image, slot))
                else:
                    copies.append((camera, self._threads.submit(_stage, image, slot.staging)))
            if jpegs:
                self._decode(jpegs)
            for camera, copy in copies:
                sources[camera] = self._slots[camera].upload(copy.result())
        except InputError:
            wait([copy for _, copy in copies])  # A straggler would write over the next frame.
            raise

    def _slot(self, camera: int, size: tuple[int, int], pixel_bytes: int) -> _Slot:
        layout = Crop(size, self._input_size), pixel_bytes
        if camera not in self._slots or self._slots[camera].layout != layout:
            self._slots[camera] = _Slot(self._gpu, *layout)
        return self._slots[camera]

    def _decode(self, jpegs: list[tuple[CompressedImage, _Slot]]) -> None:
        decoded = self._decoder.decode(
            [_parse(image) for image, _ in jpegs],
            images=[slot.jpeg_target for _, slot in jpegs],
            params=self._options,
            cuda_stream=self._gpu.stream_handle,
        )
        for (image, _), result in zip(jpegs, decoded, strict=True):
            if result is None:
                raise InputError(f"{image.source} sent a JPEG that cannot be decoded")


def _stage(image: Image, staging: Array) -> Sequence[int]:
    raw = image.decoded()
    staging[:] = raw.pixels[-len(staging) :]
    return raw.rgb_channels


def _parse(image: CompressedImage) -> Any:
    try:
        stream = nvimgcodec.CodeStream(image.data)
        size = stream.width, stream.height
    except RuntimeError as error:
        raise InputError(f"{image.source} sent a JPEG with a damaged header") from error
    require_size(image.source, size, image.size)
    return stream
