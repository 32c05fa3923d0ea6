"""Batches of clips, each of which is turned, mirrored and tinted at random."""

import os
from collections.abc import Sequence
from itertools import chain, pairwise
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bev_perception.arrays import Array, Transform
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.geometry import saved_from_current
from bev_perception.bevdet.history import speed_factor
from bev_perception.bevdet.training.box_rows import box_rows
from bev_perception.bevdet.training.clips import clip_length, find_clips
from bev_perception.bevdet.training.recordings import PreparedRecording
from bev_perception.bevdet.training.samples import Sample
from bev_perception.errors import PerceptionError
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import level_pose

_LARGEST_TURN = np.pi / 8
_BRIGHTNESS_GAINS = 0.85, 1.15
_CHANNEL_GAINS = 0.95, 1.05
_BOX_ROW_MULTIPLE = 32
_FAR_AWAY = 1e4
"""The metres at which a view that only fills the batch is put, to meet no cell and no box."""


class Batch(NamedTuple):
    """The inputs and the truth of one training step.

    The fields up to `frame_of_view` have a row for each view, and are described in `Sample`. The
    others have a row for each frame of each clip.
    """

    images: Tensor
    descriptors: Tensor
    base_from_frustum: Tensor
    cell_from_frustum: Tensor
    eye_heights: Tensor
    climbs: Tensor
    frame_of_view: Tensor
    past: Tensor
    """The frames of the batch that are each frame's history: [frame, past frame]."""
    saved_from_current: Tensor
    boxes: Tensor
    """The true boxes, with the columns of box_rows.py: [frame, box, 10]."""


class _Clip(NamedTuple):
    """The index of a recording, and those of a clip's samples in it."""

    recording: int
    samples: list[int]


class Batches:
    """A source of random batches from prepared recordings.

    Batches of one size all have the same shapes, which a GPU needs to run them quickly.
    """

    def __init__(
        self, recordings: list[PreparedRecording], config: BevDetConfig, device: str
    ) -> None:
        self.device = device
        self._config = config
        self._cell_from_base = config.grid.cell_from_base[:3]
        self._recordings = sorted(recordings, key=lambda recording: recording.views)
        self._clips = _all_clips(self._recordings, config)
        self._box_row_count = _box_row_count(self._recordings)
        self._images = _load_images(self._recordings, config, device)

    def draw(self, random: np.random.Generator, count: int) -> Batch:
        """Draw that many clips. Each is turned about the vehicle, mirrored or not, and tinted."""
        images: list[Tensor] = []
        gains: list[Array] = []
        view_rows: list[tuple[Array, ...]] = []
        frame_rows: list[tuple[Array, ...]] = []
        # One clip comes from each part of the list, which is in the order of their views' number.
        # It gets as many places as the last clip of its part needs, so its shape never changes.
        for start, end in pairwise(np.linspace(0, len(self._clips), count + 1)):
            clip = self._clips[int(random.uniform(start, end))]
            last_of_part = self._clips[ceil(end) - 1]
            places = self._recordings[last_of_part.recording].views
            new_from_old = _draw_turn_and_mirror(random)

            recording = self._recordings[clip.recording]
            samples = [recording.samples[index] for index in clip.samples]
            first_frame = len(frame_rows)
            for index, sample in enumerate(samples):
                view_rows.append(self._view_rows(sample, new_from_old, places, first_frame + index))
                frame_rows.append(self._frame_row(samples[: index + 1], new_from_old, first_frame))

            clip_images = self._clip_images(clip, places, _is_mirrored(new_from_old))
            images.append(clip_images)
            gains += [_draw_tint(random)] * len(clip_images)

        normalised = self._normalised(images, gains)
        view_fields = [self._tensor(np.concatenate(rows)) for rows in zip(*view_rows, strict=True)]
        frame_fields = [self._tensor(np.stack(rows)) for rows in zip(*frame_rows, strict=True)]
        return Batch(normalised, *view_fields, *frame_fields)

    def _clip_images(self, clip: _Clip, places: int, mirrored: bool) -> Tensor:
        """Return a clip's bytes [frame * place, row, column, BGR], on the device."""
        pixels = torch.stack([self._images[clip.recording][index] for index in clip.samples])
        if mirrored:
            pixels = pixels.flip(3)
        pixels = _repeated(pixels, places)
        return pixels.flatten(0, 1).to(self.device, non_blocking=True)

    def _normalised(self, images: list[Tensor], gains: list[Array]) -> Tensor:
        """Return the clips' images as the network's input, with each view's BGR gains applied."""
        config = self._config
        scale = self._tensor(np.divide(gains, config.bgr_std))[:, None, None]
        shift = self._tensor(-np.divide(config.bgr_mean, config.bgr_std))
        return torch.addcmul(shift, torch.cat(images), scale).permute(0, 3, 1, 2)

    def _view_rows(
        self, sample: Sample, new_from_old: Transform, places: int, frame: int
    ) -> tuple[Array, ...]:
        """Return a sample's rows of the fields from `descriptors` to `frame_of_view`.

        Spare places repeat its views, far away.
        """
        real_views = len(sample.descriptors)
        view_of_place = np.arange(places) % real_views
        descriptors = sample.descriptors[view_of_place]
        base_from_frustum = new_from_old @ sample.base_from_frustum[view_of_place]
        eye_heights = sample.eye_heights[view_of_place]
        climbs = sample.climbs[view_of_place]
        base_from_frustum[real_views:, :3, 3] = _FAR_AWAY
        eye_heights[real_views:] = -_FAR_AWAY

        if _is_mirrored(new_from_old):  # The images are mirrored too, so columns count backward.
            last_column = climbs.shape[2] - 1
            base_from_frustum[..., 2] += last_column * base_from_frustum[..., 0]
            base_from_frustum[..., 0] *= -1
            climbs = climbs[..., ::-1]

        cell_from_frustum = self._cell_from_base @ base_from_frustum
        frame_of_view = np.full(places, frame)
        return (
            descriptors,
            base_from_frustum[:, :3],
            cell_from_frustum,
            eye_heights,
            climbs,
            frame_of_view,
        )

    def _frame_row(
        self, clip_so_far: Sequence[Sample], new_from_old: Transform, first_frame: int
    ) -> tuple[Array, ...]:
        """Return the last sample's row of `past`, `saved_from_current` and `boxes`.

        The clip begins at `first_frame` of the batch.
        """
        config = self._config
        *earlier, sample = clip_so_far
        history = earlier[::-1][: config.past_frames]
        frame = first_frame + len(earlier)

        # As in inference, the current frame stands in for a missing past one.
        past = np.full(config.past_frames, frame)
        warps = np.tile(np.eye(2, 3), (config.past_frames, 1, 1))
        for index, old in enumerate(history):
            assert old.odom_from_base is not None
            assert sample.odom_from_base is not None
            odom_from_saved = old.odom_from_base @ new_from_old.T
            odom_from_current = sample.odom_from_base @ new_from_old.T
            past[index] = frame - 1 - index
            warps[index] = saved_from_current(config.grid, odom_from_saved, odom_from_current)

        if config.past_frames and not history:
            factor = np.nan  # A clip's first frame shows no motion, so it teaches no velocities.
        else:
            ages = [(sample.stamp_ns - old.stamp_ns) / SECOND for old in history]
            factor = speed_factor(ages, config.frame_interval)
        return past, warps, box_rows(sample.boxes, new_from_old, factor, self._box_row_count)

    def _tensor(self, array: Array) -> Tensor:
        """Return an array on the device, with any floats in FP32."""
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        tensor = torch.from_numpy(array)
        if self.device == "cuda":  # A copy from other memory would wait for the last step.
            tensor = tensor.pin_memory()
        return tensor.to(self.device, non_blocking=True)


def _all_clips(recordings: Sequence[PreparedRecording], config: BevDetConfig) -> list[_Clip]:
    """Return the clips of all recordings in their order, or raise an error if there is none."""
    length = clip_length(config)
    clips = []
    for index, recording in enumerate(recordings):
        for samples in find_clips(recording.samples, length, config.frame_interval):
            clips.append(_Clip(index, samples))
    if not clips:
        raise PerceptionError(
            f"no bag has {length} frames in a row, {config.frame_interval} s apart, "
            "with ground truth and odometry"
        )
    return clips


def _box_row_count(recordings: Sequence[PreparedRecording]) -> int:
    """Return a round number of rows that is more than any sample's boxes."""
    samples = chain.from_iterable(recording.samples for recording in recordings)
    most_boxes = max(len(sample.boxes) for sample in samples)
    return _BOX_ROW_MULTIPLE * (most_boxes // _BOX_ROW_MULTIPLE + 1)


def _load_images(
    recordings: Sequence[PreparedRecording], config: BevDetConfig, device: str
) -> list[Tensor]:
    """Return each recording's bytes [sample, view, row, column, BGR].

    They go to the GPU if they take less than half its free memory, and otherwise stay mapped.
    """
    file_sizes = [recording.image_file.stat().st_size for recording in recordings]
    home = "cpu"
    if device == "cuda":
        free_bytes, _ = torch.cuda.mem_get_info()
        if sum(file_sizes) < free_bytes / 2:
            home = device
    width, height = config.input_size
    images = []
    for recording in recordings:
        with recording.image_file.open("rb") as file:  # PyTorch takes only names in UTF-8.
            size = os.fstat(file.fileno()).st_size
            mapped = torch.from_file(f"/dev/fd/{file.fileno()}", False, size, dtype=torch.uint8)
        images.append(mapped.view(len(recording.samples), -1, height, width, 3).to(home))
    return images


def _draw_turn_and_mirror(random: np.random.Generator) -> Transform:
    """Return a turn about the vehicle, which half of the time also swaps left and right."""
    new_from_old = level_pose(random.uniform(-_LARGEST_TURN, _LARGEST_TURN))
    if random.integers(2):
        new_from_old[1] *= -1
    return new_from_old


def _is_mirrored(new_from_old: Transform) -> bool:
    return bool(new_from_old[1, 1] < 0)


def _draw_tint(random: np.random.Generator) -> Array:
    """Return a gain for each colour channel."""
    brightness = random.uniform(*_BRIGHTNESS_GAINS)
    return brightness * random.uniform(*_CHANNEL_GAINS, 3)


def _repeated(pixels: Tensor, places: int) -> Tensor:
    """Fill a clip's places with its views over again, which keeps the batch's statistics true."""
    views = pixels.shape[1]
    if views == places:
        return pixels
    return torch.cat([pixels] * ceil(places / views), 1)[:, :places]
