"""Batches of clips: runs of frames at the model's interval, each of them history to the next."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bev_perception.arrays import Array
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.geometry import saved_from_current
from bev_perception.bevdet.history import MOTION_TOLERANCE, speed_factor
from bev_perception.errors import PerceptionError
from bev_perception.sensors.poses import level_pose
from bev_perception.sensors.stamps import SECOND
from bev_perception.training.recordings import Recording, Sample

_LARGEST_TURN = np.pi / 8


class Batch(NamedTuple):
    """The first axis runs over the frames of all clips."""

    images: Tensor
    descriptors: Tensor
    base_from_frustum: Tensor
    cell_from_frustum: Tensor
    past: Tensor
    """[frame, past frame]: which frames of the batch are its history."""
    saved_from_current: Tensor
    boxes: Tensor
    """[frame, box, 10]: centre, size, yaw, the velocity to regress, and the label or -1."""


class Batches:
    def __init__(self, recordings: list[Recording], config: BevDetConfig, device: str) -> None:
        self._recordings, self._config, self._device = recordings, config, device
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
        size = sum(recording.image_file.stat().st_size for recording in recordings)
        home = device if device == "cuda" and size < torch.cuda.mem_get_info()[0] / 2 else "cpu"
        self._images = [
            torch.from_file(str(file), False, file.stat().st_size, dtype=torch.uint8)
            .view(len(samples), -1, *config.input_size[::-1], 3)
            .to(home)
            for file, samples, *_ in recordings
        ]

    def draw(self, random: np.random.Generator, count: int) -> Batch:
        """Each clip is turned about the vehicle and tinted, at random."""
        images: list[Tensor] = []
        config, rows, gains = self._config, [], []
        for choice in random.integers(len(self._clips), size=count):
            recording, clip = self._clips[choice]
            samples = [self._recordings[recording].samples[index] for index in clip]
            turn = random.uniform(-_LARGEST_TURN, _LARGEST_TURN)
            rows += [self._row(samples[: i + 1], len(images), turn) for i in range(len(clip))]
            images += [self._images[recording][index] for index in clip]
            gains += [random.uniform(0.85, 1.15) * random.uniform(0.95, 1.05, 3)] * len(clip)
        *geometry, boxes = zip(*rows, strict=True)
        padded = np.full(
            (len(boxes), max(1, *map(len, boxes)), 10), [0, 0, 0, 1, 1, 1, 0, 0, 0, -1.0]
        )
        for frame, values in enumerate(boxes):
            padded[frame, : len(values)] = values
        scale = self._tensor(np.divide(gains, config.bgr_std))[:, None, None, None]
        shift = self._tensor(-np.divide(config.bgr_mean, config.bgr_std))
        pixels = torch.stack(images).to(self._device, non_blocking=True)
        normalised = torch.addcmul(shift, pixels, scale).flatten(0, 1).permute(0, 3, 1, 2)
        return Batch(normalised, *map(self._tensor, [*geometry, padded]))

    def _row(self, so_far: Sequence[Sample], first: int, turn: float) -> tuple[Array, ...]:
        """The last sample's part of a batch, in which its clip begins at `first`."""
        config, sample, new_from_old = self._config, so_far[-1], level_pose(turn)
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
        boxes, rotation = sample.boxes, new_from_old[:3, :3]
        columns = [
            boxes["center"] @ rotation.T,
            boxes["size"],
            boxes["yaw"] + turn,
            boxes["velocity"] @ rotation[:2, :2].T / factor,
            boxes["label"],
        ]
        base_from_frustum = new_from_old @ sample.base_from_frustum
        cell_from_frustum = config.grid.cell_from_base[:3] @ base_from_frustum
        matrices = base_from_frustum[:, :3], cell_from_frustum
        return sample.descriptors, *matrices, past, warps, np.column_stack(columns)

    def _tensor(self, values: object) -> Tensor:
        array = np.array(values)
        tensor = torch.from_numpy(array.astype(np.float32) if array.dtype.kind == "f" else array)
        return tensor.to(self._device, non_blocking=True)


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
