"""Batches of clips: runs of frames at the model's interval, each of them history to the next."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bev_perception.arrays import Array, Transform
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.geometry import saved_from_current
from bev_perception.bevdet.history import MOTION_TOLERANCE, speed_factor
from bev_perception.bevdet.training.recordings import Recording
from bev_perception.bevdet.training.samples import Sample
from bev_perception.errors import PerceptionError
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import level_pose

_LARGEST_TURN = np.pi / 8
_NO_BOX = 0, 0, 0, 1, 1, 1, 0, 0, 0, -1.0
_FAR_AWAY = 1e4
"""Where a view that only fills the batch is placed, so that it meets no cell and no box."""


class Batch(NamedTuple):
    """The first seven have a row for each view, and the others one for each frame of each clip."""

    images: Tensor
    descriptors: Tensor
    base_from_frustum: Tensor
    cell_from_frustum: Tensor
    eye_heights: Tensor
    climbs: Tensor
    frame_of_view: Tensor
    past: Tensor
    """[frame, past frame]: which frames of the batch are its history."""
    saved_from_current: Tensor
    boxes: Tensor
    """[frame, box, 10]: centre, size, yaw, the velocity to regress, and the label or -1."""


class Batches:
    """Batches of one size all have the same shapes, which a GPU needs to run them quickly."""

    def __init__(self, recordings: list[Recording], config: BevDetConfig, device: str) -> None:
        self._config, self._device = config, device
        self._recordings = recordings = sorted(recordings, key=lambda each: each.views)
        self._cell_from_base = config.grid.cell_from_base[:3]
        length = config.past_frames + 3 if config.past_frames else 1
        self._clips = [
            (index, clip)
            for index, recording in enumerate(recordings)
            for clip in _clips(recording.samples, length, config.frame_interval)
        ]
        if not self._clips:
            raise PerceptionError(
                f"no bag has {length} frames in a row, {config.frame_interval} s apart, "
                "with ground truth and odometry"
            )
        most_boxes = max(len(sample.boxes) for each in recordings for sample in each.samples)
        self._box_rows = 32 * (most_boxes // 32 + 1)
        size = sum(recording.image_file.stat().st_size for recording in recordings)
        home = device if device == "cuda" and size < torch.cuda.mem_get_info()[0] / 2 else "cpu"
        self._images = [
            torch.from_file(str(file), False, file.stat().st_size, dtype=torch.uint8)
            .view(len(samples), -1, *config.input_size[::-1], 3)
            .to(home)
            for file, samples, _ in recordings
        ]

    def draw(self, random: np.random.Generator, count: int) -> Batch:
        """Each clip is turned about the vehicle, mirrored or not, and tinted, at random."""
        images: list[Tensor] = []
        frame_rows: list[tuple[Array, ...]] = []
        view_rows, gains = [], []
        # One clip comes from each part of the list, which is in the order of their views' number.
        for start, end in pairwise(np.linspace(0, len(self._clips), count + 1)):
            recording, clip = self._clips[int(random.uniform(start, end))]
            places = self._recordings[self._clips[ceil(end) - 1][0]].views
            samples = [self._recordings[recording].samples[index] for index in clip]
            new_from_old = level_pose(random.uniform(-_LARGEST_TURN, _LARGEST_TURN))
            if mirrored := bool(random.integers(2)):
                new_from_old[1] *= -1
            first = len(frame_rows)
            for index, sample in enumerate(samples):
                view_rows.append(self._views(sample, new_from_old, places, first + index))
                frame_rows.append(self._frame(samples[: index + 1], new_from_old, first))
            pixels = torch.stack([self._images[recording][index] for index in clip])
            pixels = _repeated(pixels.flip(3) if mirrored else pixels, places)
            images.append(pixels.flatten(0, 1).to(self._device, non_blocking=True))
            gains += [random.uniform(0.85, 1.15) * random.uniform(0.95, 1.05, 3)] * len(images[-1])
        scale = self._tensor(np.divide(gains, self._config.bgr_std))[:, None, None]
        shift = self._tensor(-np.divide(self._config.bgr_mean, self._config.bgr_std))
        normalised = torch.addcmul(shift, torch.cat(images), scale).permute(0, 3, 1, 2)
        of_views = map(np.concatenate, zip(*view_rows, strict=True))
        of_frames = map(np.stack, zip(*frame_rows, strict=True))
        return Batch(normalised, *map(self._tensor, [*of_views, *of_frames]))

    def _views(
        self, sample: Sample, new_from_old: Transform, places: int, frame: int
    ) -> tuple[Array, ...]:
        """Return the sample's rows of a batch. Spare places repeat its views, far away."""
        views = np.arange(places) % len(sample.descriptors)
        base_from_frustum = new_from_old @ sample.base_from_frustum[views]
        base_from_frustum[len(sample.descriptors) :, :3, 3] = _FAR_AWAY
        eye_heights, climbs = sample.eye_heights[views], sample.climbs[views]
        eye_heights[len(sample.descriptors) :] = -_FAR_AWAY
        if new_from_old[1, 1] < 0:  # The images are mirrored too.
            base_from_frustum[..., 2] += (climbs.shape[2] - 1) * base_from_frustum[..., 0]
            base_from_frustum[..., 0] *= -1
            climbs = climbs[..., ::-1]
        matrices = base_from_frustum[:, :3], self._cell_from_base @ base_from_frustum
        return sample.descriptors[views], *matrices, eye_heights, climbs, np.full(places, frame)

    def _frame(
        self, so_far: Sequence[Sample], new_from_old: Transform, first: int
    ) -> tuple[Array, ...]:
        """Return the last sample's row of a batch, in which its clip begins at `first`."""
        config, sample = self._config, so_far[-1]
        history = so_far[-2::-1][: config.past_frames]
        past = np.full(config.past_frames, first + len(so_far) - 1)
        warps = np.tile(np.eye(2, 3), (config.past_frames, 1, 1))
        for slot, old in enumerate(history):
            assert old.odom_from_base is not None
            assert sample.odom_from_base is not None
            poses = old.odom_from_base @ new_from_old.T, sample.odom_from_base @ new_from_old.T
            past[slot] -= slot + 1
            warps[slot] = saved_from_current(config.grid, *poses)
        ages = [(sample.stamp_ns - old.stamp_ns) / SECOND for old in history]
        factor = (
            speed_factor(ages, config.frame_interval)
            if history or not config.past_frames
            else np.nan
        )
        boxes, rotation = sample.boxes, new_from_old[:2, :2]
        ahead_x, ahead_y = rotation @ [np.cos(boxes["yaw"]), np.sin(boxes["yaw"])]
        columns = [
            boxes["center"] @ new_from_old[:3, :3].T,
            boxes["size"],
            np.arctan2(ahead_y, ahead_x),
            boxes["velocity"] @ rotation.T / factor,
            boxes["label"],
        ]
        padded = np.full((self._box_rows, len(_NO_BOX)), _NO_BOX)
        padded[: len(boxes)] = np.column_stack(columns)
        return past, warps, padded

    def _tensor(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array.astype(np.float32) if array.dtype.kind == "f" else array)
        if self._device == "cuda":  # A copy from other memory would wait for the last step.
            tensor = tensor.pin_memory()
        return tensor.to(self._device, non_blocking=True)


def _repeated(pixels: Tensor, places: int) -> Tensor:
    """Fill a clip's places with its views over again, which keeps the batch's statistics true."""
    views = pixels.shape[1]
    if views == places:
        return pixels
    return torch.cat([pixels] * ceil(places / views), 1)[:, :places]


def _clips(samples: Sequence[Sample], length: int, interval: float) -> list[list[int]]:
    posed = [index for index, sample in enumerate(samples) if sample.odom_from_base is not None]
    posed.sort(key=lambda index: samples[index].stamp_ns)
    times, following = [samples[index].stamp_ns / SECOND for index in posed], {}
    for index, time in zip(posed, times, strict=True):
        after = bisect_left(times, time + interval)
        gap, nearest = min(
            (abs(times[i] - time - interval), i) for i in (after - 1, after) if i < len(times)
        )
        if gap < MOTION_TOLERANCE * interval:
            following[index] = posed[nearest]
    clips = [[index] for index in range(len(samples))]
    for _ in range(length - 1):
        clips = [[*clip, following[clip[-1]]] for clip in clips if clip[-1] in following]
    return clips
