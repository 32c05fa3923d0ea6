"""Bags, prepared once for training: cropped images in a file, and the rest in memory."""

import logging
import multiprocessing
import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from bev_perception.arrays import Array, Transform
from bev_perception.bags.faults import final_problems
from bev_perception.bags.frames import BagFrames
from bev_perception.bags.reader import Bag
from bev_perception.bags.truth import Truth
from bev_perception.bags.writer import write_bag
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.geometry import RigGeometry
from bev_perception.bevdet.trained_rig import TrainedCamera, TrainedRig
from bev_perception.errors import InputError, PerceptionError
from bev_perception.ops.preprocess import cropped_bgr
from bev_perception.sensors.poses import level_pose
from bev_perception.simulation.drive import Drive
from bev_perception.simulation.settings import DriveSettings
from bev_perception.training.recipe import Recipe

logger = logging.getLogger(__name__)


class Sample(NamedTuple):
    stamp_ns: int
    odom_from_base: Transform | None
    descriptors: Array
    base_from_frustum: Array
    boxes: Array


class Recording(NamedTuple):
    image_file: Path
    """uint8 [sample, camera, row, column, BGR]."""
    samples: list[Sample]
    other_classes: list[str]
    cameras: list[TrainedCamera]


def prepare(recipe: Recipe, config: BevDetConfig, scratch: Path) -> list[Recording]:
    # The model is to learn these cameras at their full width, whatever it knew before.
    config, sources = config.model_copy(update={"rig": TrainedRig()}), recipe.sources()
    files = [scratch / f"{index}.images" for index in range(len(sources))]
    workers = min(len(sources), len(os.sched_getaffinity(0)))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), cv2_on_one_thread)
    try:
        results = pool.map(partial(_prepare_one, recipe, config), sources, files)
        recordings = list(tqdm(results, "Preparing", len(sources), unit="drive"))
    finally:
        pool.shutdown(cancel_futures=True)
    if others := sorted(set(chain.from_iterable(each.other_classes for each in recordings))):
        logger.warning("Not learned, as the model lacks them: %s", ", ".join(others))
    if len(counts := {len(each.samples[0].descriptors) for each in recordings}) > 1:
        raise PerceptionError(f"the bags must have equally many cameras, not {sorted(counts)}")
    return recordings


def cv2_on_one_thread() -> None:
    cv2.setNumThreads(1)


def _prepare_one(
    recipe: Recipe, config: BevDetConfig, source: Path | DriveSettings, file: Path
) -> Recording:
    if isinstance(source, DriveSettings):
        simulated = write_bag(file.with_suffix(""), chain.from_iterable(Drive(source)))
        recording = _prepare_one(recipe, config, simulated, file)
        shutil.rmtree(simulated)
        return recording
    samples: list[Sample] = []
    with Bag(source) as bag, file.open("wb") as output:
        frames, truth = BagFrames(bag, recipe.rig), Truth(bag, list(config.classes), recipe.truth)
        for frame, labels in truth.paired(frames):
            ledger, height = frames.rig.ledger, frame.base_height or 0.0
            if labels is None or not all(frame.views):
                ledger.publish_set(list(frame.present))
                continue
            frame = frame.grounded(height)
            rig = RigGeometry(frame.present.values(), config)
            framed = list(zip(frame.present.values(), rig.crops, strict=True))
            try:
                output.write(np.stack([cropped_bgr(v.image, crop) for v, crop in framed]).data)
            except InputError as error:
                ledger.drop_set(error)
                continue
            ledger.publish_set(list(frame.present))
            boxes = labels.seen_from("ground", level_pose(0, (0, 0, height))).array
            geometry = frame.odom_from_base, rig.descriptors(), rig.base_from_frustum()
            samples.append(Sample(frame.stamp_ns, *geometry, boxes))
            last_framed = framed
        for problem in final_problems(bag, frames.rig.ledger):
            logger.warning(problem)
    if not samples:
        raise PerceptionError(f"{source} has no whole set with ground truth within 50 ms of it")
    cameras = [TrainedCamera.of(view, crop) for view, crop in last_framed]
    return Recording(file, samples, truth.other_classes, cameras)
