"""Images of any size to the network's input, bit for bit as Pillow made it in training.

Output: [camera, row, column, BGR], normalised.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from math import ceil

import numpy as np
import PIL.Image

from bev_perception.arrays import Array
from bev_perception.ops.crop import Crop
from bev_perception.ops.program import Program
from bev_perception.sensors.image import Image

Triple = tuple[float, float, float]
_TILE = 32, 16


def cropped_bgr(image: Image, size: tuple[int, int]) -> Array:
    raw, crop = image.decoded(), Crop(image.size, size)
    bgr = PIL.Image.fromarray(raw.pixels.take(raw.rgb_channels[::-1], axis=2))
    resized = bgr.resize(crop.resized_size, PIL.Image.Resampling.BICUBIC)
    return np.asarray(resized.crop((0, crop.top, size[0], crop.top + size[1])))


def preprocess_numpy(image: Image, size: tuple[int, int], mean: Triple, std: Triple) -> Array:
    return (cropped_bgr(image, size) - np.array(mean, np.float32)) / np.array(std, np.float32)


class Preprocess:
    """Call `load` before each run of the program."""

    def __init__(
        self, program: Program, cameras: int, size: tuple[int, int], mean: Triple, std: Triple
    ) -> None:
        self._gpu, self._settings = program.gpu, (size, mean, std)
        self.output = program.zeros((cameras, size[1], size[0], 3), program.real)
        self._threads = ThreadPoolExecutor(cameras)
        if not program.gpu:
            return
        from bev_perception.ops.image_upload import SOURCE_FIELDS, ImageUpload

        self._upload = ImageUpload(program.gpu, size, self._threads)
        self._sources = program.input((cameras, SOURCE_FIELDS), np.int64)
        plugin = program.gpu.plugin("preprocess", TILE_COLUMNS=_TILE[0], TILE_ROWS=_TILE[1])
        blocks = ceil(size[0] / _TILE[0]), ceil(size[1] / _TILE[1]), cameras
        statistics = program.constant(np.array([mean, std], np.float32))
        arguments = self._sources.buffer, statistics, *size, self.output
        program.add(plugin.step("preprocess", blocks, _TILE, *arguments))

    def load(self, images: Sequence[Image]) -> None:
        if self._gpu:
            self._upload(images, self._sources.host)
        else:
            inputs = self._threads.map(lambda one: preprocess_numpy(one, *self._settings), images)
            Program.write(self.output, np.stack(list(inputs)))
