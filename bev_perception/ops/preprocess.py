"""Images of any size to the network's input, bit for bit as it was made in training.

Output: [camera, row, column, BGR], normalised.
"""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from typing import TYPE_CHECKING

import cv2
import numpy as np
import PIL.Image

from bev_perception.arrays import Array
from bev_perception.errors import blamed_on
from bev_perception.ops.crop import Crop, Filter
from bev_perception.ops.program import Buffer, Program
from bev_perception.sensors.image import Image

if TYPE_CHECKING:
    from bev_perception.ops.gpu import Gpu

Triple = tuple[float, float, float]
_TILE = 32, 16


def cropped_bgr(image: Image, crop: Crop) -> Array:
    raw, (width, height) = image.decoded(), crop.size
    bgr = PIL.Image.fromarray(raw.pixels.take(raw.rgb_channels[::-1], axis=2))
    # Left to itself, Pillow takes the passes in the other order for tall images.
    narrowed = bgr.resize((crop.resized_size[0], bgr.height), PIL.Image.Resampling.BICUBIC)
    resized = narrowed.resize(crop.resized_size, PIL.Image.Resampling.BICUBIC)
    return np.asarray(resized.crop((crop.left, crop.top, crop.left + width, crop.top + height)))


def preprocess_numpy(image: Image, crop: Crop, mean: Triple, std: Triple) -> Array:
    shift, scale = np.array([mean, std], np.float32)
    if crop.filter == Filter.PILLOW:
        return (cropped_bgr(image, crop) - shift) / scale
    assert crop.left == crop.top == 0
    raw, (right, bottom) = image.decoded(), np.subtract(crop.size, crop.resized_size)
    bgr = raw.pixels.take(raw.rgb_channels[::-1], axis=2)
    resized = cv2.resize(
        bgr.astype("f4") if crop.filter == Filter.FLOAT else bgr, crop.resized_size
    )
    return np.pad((resized - shift) / scale, ((0, bottom), (0, right), (0, 0)))


def add_kernel(
    program: Program,
    base: Buffer | None,
    sources: Buffer,
    statistics: tuple[Triple, Triple],
    filter: Filter,
    output: Buffer,
) -> None:
    """Each source's pixels lie that far from `base`."""
    cameras, height, width, _ = output.shape
    plugin = program.plugin(
        "preprocess", TILE_COLUMNS=_TILE[0], TILE_ROWS=_TILE[1], FILTER=int(filter)
    )
    blocks = ceil(width / _TILE[0]), ceil(height / _TILE[1]), cameras
    arguments = (
        base,
        sources,
        program.constant(np.array(statistics, np.float32)),
        width,
        height,
        output,
    )
    program.add(plugin.step("preprocess", blocks, _TILE, *arguments))


class Preprocess:
    """`load` what `stage` made before each run of the program."""

    def __init__(
        self,
        program: Program,
        cameras: int,
        size: tuple[int, int],
        mean: Triple,
        std: Triple,
        filter: Filter = Filter.PILLOW,
    ) -> None:
        self._gpu, self._statistics = program.gpu, (mean, std)
        self.output = program.zeros((cameras, size[1], size[0], 3), program.real)
        self._threads = ThreadPoolExecutor(cameras)
        if not program.gpu:
            return
        from bev_perception.ops.device_image import SOURCE_FIELDS
        from bev_perception.ops.image_upload import ImageUpload

        self._banks = {0: ImageUpload(program.gpu, self._threads)}
        self._sources = program.input((cameras, SOURCE_FIELDS), np.int64)
        add_kernel(program, None, self._sources.buffer, (mean, std), filter, self.output)

    def stage(self, images: Mapping[int, tuple[Image, Crop]], bank: int = 0) -> Array:
        """By camera. The output of any other camera is zero. A bad image raises ImageError.

        The result is valid until its bank of GPU memory is used again. Bank 0 is filled on the
        program's stream, and each other on one of its own, so the program may be running.
        """
        if self._gpu:
            return self._stage_on_gpu(self._gpu, images, bank)
        inputs = np.zeros(self.output.shape, np.float32)

        def fill(camera: int) -> None:
            with blamed_on(camera):
                inputs[camera] = preprocess_numpy(*images[camera], *self._statistics)

        list(self._threads.map(fill, images))
        return inputs

    def load(self, staged: Array) -> None:
        Program.write(self._sources.host if self._gpu else self.output, staged)

    def _stage_on_gpu(self, gpu: Gpu, images: Mapping[int, tuple[Image, Crop]], bank: int) -> Array:
        gpu.activate()
        if bank not in self._banks:
            self._banks[bank] = self._banks[0].beside()
        sources = np.zeros_like(self._sources.host)
        self._banks[bank](images, sources)
        if bank:
            gpu.follow(self._banks[bank].gpu)
        return sources
