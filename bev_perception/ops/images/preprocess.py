"""The way from images of any size to a network's input, bit for bit as it was made in training.

A *cut* says how one input is made from an image: it is a `Crop` or a `Reprojection`. A *place* is
the index of that input in the batch.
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
from bev_perception.compute.program import Buffer, Input, Program
from bev_perception.errors import blamed_on
from bev_perception.ops.images.crop import Crop, Filter
from bev_perception.ops.images.reprojection import Reprojection, reprojected_bgr
from bev_perception.ops.images.view_records import VIEW_FIELDS, add_reproject_kernel, view_record
from bev_perception.sensors.image import Image, stored

if TYPE_CHECKING:
    from bev_perception.compute.gpu import CudaStream

Triple = tuple[float, float, float]
"""One value each for blue, green and red."""
Cuts = Mapping[int, tuple[Image, Crop | Reprojection]]
"""The image and the cut of each place. Successive reprojections may share one image."""

_SOURCE_FIELDS = 8
"""The number of 64-bit fields of `Source` in preprocess.cu."""
_TILE_COLUMNS = 32
_TILE_ROWS = 16


def _decoded_bgr(image: Image) -> Array:
    raw = image.decoded()
    return raw.pixels.take(raw.rgb_channels[::-1], axis=2)


def cropped_bgr(image: Image, crop: Crop) -> Array:
    """Return the crop of an image as BGR bytes, resized with Pillow's filter."""
    bgr = PIL.Image.fromarray(_decoded_bgr(image))
    # Left to itself, Pillow takes the passes in the other order for tall images.
    narrowed = bgr.resize((crop.resized_size[0], bgr.height), PIL.Image.Resampling.BICUBIC)
    resized = narrowed.resize(crop.resized_size, PIL.Image.Resampling.BICUBIC)
    width, height = crop.size
    window = crop.left, crop.top, crop.left + width, crop.top + height
    return np.asarray(resized.crop(window))


def places_by_image(cuts: Cuts) -> dict[int, list[int]]:
    """Group the successive places that one upload of an image serves, under the first of them."""
    groups: dict[int, list[int]] = {}
    first_place = None
    for place in cuts:
        if first_place is None or not _share_an_upload(cuts, first_place, place):
            first_place = place
            groups[first_place] = []
        groups[first_place].append(place)
    return groups


def _share_an_upload(cuts: Cuts, place: int, other_place: int) -> bool:
    image, cut = cuts[place]
    other_image, other_cut = cuts[other_place]
    if not isinstance(cut, Reprojection) or not isinstance(other_cut, Reprojection):
        return False
    return image is other_image and cut.reads_as(other_cut)


def cut_bgr(cuts: Sequence[tuple[Image, Crop | Reprojection]], mean: Triple) -> list[Array]:
    """Return the BGR bytes of each cut of one image, which is decoded only once."""
    image, first_cut = cuts[0]
    if isinstance(first_cut, Crop):
        return [cropped_bgr(image, first_cut)]
    raw = stored(image).decoded()
    return [reprojected_bgr(raw, cut, mean) for _, cut in cuts if isinstance(cut, Reprojection)]


def preprocess_numpy(image: Image, crop: Crop, mean: Triple, std: Triple) -> Array:
    """Return the crop of an image as normalised [row, column, BGR], computed on the CPU."""
    if crop.filter == Filter.PILLOW:
        return _normalised(cropped_bgr(image, crop), mean, std)

    assert crop.left == crop.top == 0
    bgr = _decoded_bgr(image)
    if crop.filter == Filter.FLOAT:
        bgr = bgr.astype(np.float32)
    resized = cv2.resize(bgr, crop.resized_size)
    right, bottom = np.subtract(crop.size, crop.resized_size)
    return np.pad(_normalised(resized, mean, std), ((0, bottom), (0, right), (0, 0)))


def _normalised(bgr: Array | list[Array], mean: Triple, std: Triple) -> Array:
    return (bgr - np.array(mean, np.float32)) / np.array(std, np.float32)


def add_preprocess_kernel(
    program: Program,
    base: Buffer | None,
    sources: Buffer,
    mean_and_std: tuple[Triple, Triple],
    filter: Filter,
    output: Buffer,
) -> None:
    """Add the kernel of preprocess.cu, which fills each place of `output` from its `Source`.

    A source gives its pixels as an offset from `base`, or as an address if `base` is None.
    """
    places, height, width, _ = output.shape
    kernels = program.kernels(
        "preprocess", TILE_COLUMNS=_TILE_COLUMNS, TILE_ROWS=_TILE_ROWS, FILTER=int(filter)
    )
    statistics = program.constant(np.array(mean_and_std, np.float32))
    blocks = ceil(width / _TILE_COLUMNS), ceil(height / _TILE_ROWS), places
    threads = _TILE_COLUMNS, _TILE_ROWS
    arguments = base, sources, statistics, width, height, output
    program.add(kernels.step("preprocess", blocks, threads, *arguments))


class Preprocess:
    """The start of a program, which turns images into a batch of network inputs.

    Before each run of the program, `upload` the images and `load` the result. On a GPU, cuts may
    be reprojections only if `reprojects` is set.
    """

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
        self._gpu = program.gpu
        self._mean = mean
        self._std = std
        width, height = size
        self.output = program.zeros((cameras, height, width, 3), program.feature_dtype)
        """The normalised batch, [place, row, column, BGR]."""
        self._threads = ThreadPoolExecutor(cameras)
        if not program.gpu:
            return

        # It imports CUDA's libraries, which a machine without a GPU need not have.
        from bev_perception.ops.images.image_upload import ImageUpload

        self._upload_buffers = {0: ImageUpload(program.gpu, self._threads)}
        self._sources = program.input((cameras, _SOURCE_FIELDS), np.int64)
        add_preprocess_kernel(program, None, self._sources.buffer, (mean, std), filter, self.output)
        self._views: Input | None = None
        if reprojects:
            self._views = program.input((cameras, VIEW_FIELDS), np.int64)
            add_reproject_kernel(program, self._views.buffer, np.array([mean, std]), self.output)

    def upload(self, cuts: Cuts, upload_buffer: int = 0) -> Array:
        """Decode the images and bring them to where the program runs. Return what `load` takes.

        A place without a cut gives zeros. A bad image raises ImageError for its first place.

        The result is valid until its upload buffer is used again. Buffer 0 is filled on the
        program's stream, and each other on a stream of its own, so the program may be running.
        """
        if self._gpu:
            return self._upload_to_gpu(self._gpu, cuts, upload_buffer)
        return self._preprocess_on_cpu(cuts)

    def load(self, uploaded: Array) -> None:
        """Make a result of `upload` the input of the program's next run."""
        if not self._gpu:
            Program.write(self.output, uploaded)
            return
        self._sources.host[:] = uploaded[:, :_SOURCE_FIELDS]
        if self._views:
            self._views.host[:] = uploaded[:, _SOURCE_FIELDS:]

    def _preprocess_on_cpu(self, cuts: Cuts) -> Array:
        """Return the finished batch, made with a thread for each image."""
        batch = np.zeros(self.output.shape, np.float32)

        def fill(places: list[int]) -> None:
            image, cut = cuts[places[0]]
            with blamed_on(places[0]):
                if isinstance(cut, Crop):
                    batch[places] = preprocess_numpy(image, cut, self._mean, self._std)
                else:
                    views = cut_bgr([cuts[place] for place in places], self._mean)
                    batch[places] = _normalised(views, self._mean, self._std)

        groups = places_by_image(cuts)
        list(self._threads.map(fill, groups.values()))  # The list waits, and raises any error.
        return batch

    def _upload_to_gpu(self, gpu: CudaStream, cuts: Cuts, upload_buffer: int) -> Array:
        """Upload the images, and return the records that the kernels read, one row for each place.

        A row holds a `Source` of preprocess.cu and then a `View` of reproject.cu. Whichever does
        not apply is zero.
        """
        gpu.activate()
        if upload_buffer not in self._upload_buffers:
            self._upload_buffers[upload_buffer] = self._upload_buffers[0].new_stream()
        uploader = self._upload_buffers[upload_buffer]
        groups = places_by_image(cuts)
        image_fields = uploader.upload({first_place: cuts[first_place] for first_place in groups})

        places = self.output.shape[0]
        records = np.zeros((places, _SOURCE_FIELDS + VIEW_FIELDS), np.int64)
        for first_place, fields in image_fields.items():
            for place in groups[first_place]:
                _, cut = cuts[place]
                if isinstance(cut, Crop):
                    records[place, :_SOURCE_FIELDS] = fields
                else:
                    records[place, _SOURCE_FIELDS:] = view_record(fields, cut)
        if upload_buffer != 0:
            gpu.wait_for(uploader.gpu)
        return records
