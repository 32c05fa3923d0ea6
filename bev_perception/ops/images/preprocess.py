"""Images of any size to the network's input, bit for bit as it was made in training.

Output: [camera, row, column, BGR], normalised.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from typing import TYPE_CHECKING

import cv2
import numpy as np
import PIL.Image

from bev_perception.arrays import Array
from bev_perception.compute.program import Buffer, Program
from bev_perception.errors import blamed_on
from bev_perception.ops.images.crop import Crop, Filter
from bev_perception.ops.images.reprojection import Reprojection, reprojected_bgr
from bev_perception.ops.images.view_records import VIEW_FIELDS, add_reproject_kernel, view_record
from bev_perception.sensors.image import Image, stored

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream

Triple = tuple[float, float, float]
Cuts = Mapping[int, tuple[Image, Crop | Reprojection]]
"""Inputs by their place in the batch. Successive reprojections may share one image."""
_TILE = 32, 16


def cropped_bgr(image: Image, crop: Crop) -> Array:
    raw, (width, height) = image.decoded(), crop.size
    bgr = PIL.Image.fromarray(raw.pixels.take(raw.rgb_channels[::-1], axis=2))
    # Left to itself, Pillow takes the passes in the other order for tall images.
    narrowed = bgr.resize((crop.resized_size[0], bgr.height), PIL.Image.Resampling.BICUBIC)
    resized = narrowed.resize(crop.resized_size, PIL.Image.Resampling.BICUBIC)
    return np.asarray(resized.crop((crop.left, crop.top, crop.left + width, crop.top + height)))


def by_image(cuts: Cuts) -> dict[int, list[int]]:
    """Group the places that share an image under the first of them."""
    groups: dict[int, list[int]] = {}
    shared: tuple[Image, Reprojection, list[int]] | None = None
    for place, (image, cut) in cuts.items():
        if not isinstance(cut, Reprojection):
            groups[place], shared = [place], None
        elif shared and shared[0] is image and shared[1].reads_as(cut):
            shared[2].append(place)
        else:
            groups[place] = [place]
            shared = image, cut, groups[place]
    return groups


def cut_bgr(cuts: Sequence[tuple[Image, Crop | Reprojection]], mean: Triple) -> list[Array]:
    """Return the bytes of one group of `by_image`, whose image is decoded once."""
    image, first = cuts[0]
    if isinstance(first, Crop):
        return [cropped_bgr(image, first)]
    raw = stored(image).decoded()
    return [reprojected_bgr(raw, cut, mean) for _, cut in cuts if isinstance(cut, Reprojection)]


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
    plugin = program.kernels(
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
        *,
        reprojects: bool = False,
    ) -> None:
        self._gpu, self._statistics = program.gpu, (mean, std)
        self.output = program.zeros((cameras, size[1], size[0], 3), program.feature_dtype)
        self._threads = ThreadPoolExecutor(cameras)
        if not program.gpu:
            return
        from bev_perception.ops.images.device_image import SOURCE_FIELDS
        from bev_perception.ops.images.image_upload import ImageUpload

        self._upload_buffers = {0: ImageUpload(program.gpu, self._threads)}
        self._sources = program.input((cameras, SOURCE_FIELDS), np.int64)
        add_kernel(program, None, self._sources.buffer, (mean, std), filter, self.output)
        self._views = program.input((cameras, VIEW_FIELDS), np.int64) if reprojects else None
        if self._views:
            statistics = np.array(self._statistics)
            add_reproject_kernel(program, self._views.buffer, statistics, self.output)

    def upload(self, cuts: Cuts, upload_buffer: int = 0) -> Array:
        """The output of any other place is zero. A bad image raises ImageError for its first place.

        The result is valid until its bank of GPU memory is used again. Bank 0 is filled on the
        program's stream, and each other on one of its own, so the program may be running.
        """
        if self._gpu:
            return self._upload_to_gpu(self._gpu, cuts, upload_buffer)
        inputs, (mean, std) = np.zeros(self.output.shape, np.float32), self._statistics

        def fill(places: list[int]) -> None:
            image, cut = cuts[places[0]]
            with blamed_on(places[0]):
                if isinstance(cut, Crop):
                    inputs[places] = preprocess_numpy(image, cut, mean, std)
                else:
                    shift, scale = np.array([mean, std], np.float32)
                    inputs[places] = (cut_bgr([cuts[p] for p in places], mean) - shift) / scale

        list(self._threads.map(fill, by_image(cuts).values()))
        return inputs

    def load(self, uploaded: Array) -> None:
        if not self._gpu:
            Program.write(self.output, uploaded)
            return
        self._sources.host[:] = uploaded[:, :-VIEW_FIELDS]
        if self._views:
            self._views.host[:] = uploaded[:, -VIEW_FIELDS:]

    def _upload_to_gpu(self, gpu: CudaStream, cuts: Cuts, upload_buffer: int) -> Array:
        """Each row holds a `Source` of preprocess.cu, and then a `View` of reproject.cu."""
        gpu.activate()
        if upload_buffer not in self._upload_buffers:
            self._upload_buffers[upload_buffer] = self._upload_buffers[0].new_stream()
        groups, (places, source_fields) = by_image(cuts), self._sources.host.shape
        uploaded = self._upload_buffers[upload_buffer]({first: cuts[first] for first in groups})
        records = np.zeros((places, source_fields + VIEW_FIELDS), np.int64)
        for first, fields in uploaded.items():
            for place in groups[first]:
                if isinstance(cut := cuts[place][1], Crop):
                    records[place, :source_fields] = fields
                else:
                    records[place, source_fields:] = view_record(fields, cut)
        if upload_buffer:
            gpu.wait_for(self._upload_buffers[upload_buffer].gpu)
        return records
