"""Bags, prepared once for training: the images of their views in a file, and the rest in memory."""

import logging
import multiprocessing
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import cv2

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.pipeline import without_known_tilt
from bev_perception.bevdet.training.recipe import COMPACT_RIG, Recipe
from bev_perception.bevdet.training.rigs import rig_to_learn, varied_drive
from bev_perception.bevdet.training.samples import Sample, Sampler
from bev_perception.bevdet.views.rig_fit import UnfitError, require_usable
from bev_perception.errors import InputError, PerceptionError
from bev_perception.progress import progress_bar
from bev_perception.recordings.box_truth import BoxTruth
from bev_perception.recordings.faults import final_problems
from bev_perception.recordings.rig import RigRecording
from bev_perception.sensors.body import Body
from bev_perception.sensors.frame import View
from bev_perception.simulation.driving.drive import Drive

logger = logging.getLogger(__name__)


class Recording(NamedTuple):
    image_file: Path
    """uint8 [sample, view, row, column, BGR]."""
    samples: list[Sample]
    other_classes: list[str]

    @property
    def views(self) -> int:
        return len(self.samples[0].descriptors)


def config_to_learn(recipe: Recipe, config: BevDetConfig) -> BevDetConfig:
    """Return the configuration with the range of rigs that the recipe teaches."""
    if recipe.bags:
        views = chain.from_iterable(_first_views(recipe, bag) for bag in recipe.bags)
        return config.model_copy(update={"rig": rig_to_learn(views, config)})
    if not config.rig:
        raise PerceptionError("this model names no rig, so give the bags to fine-tune it on")
    ranges = COMPACT_RIG.model_dump(include={"heights", "least_focal"})
    return config.model_copy(update={"rig": config.rig.model_copy(update=ranges)})


def _first_views(recipe: Recipe, path: Path) -> Iterator[View]:
    with Bag(path) as bag:
        frames = RigRecording(bag, recipe.rig)
        whole = frames.first_whole()
    masked = Body(recipe.rig, len(frames.cameras)).masked(whole)
    for camera, view in masked.grounded().present.items():
        try:
            require_usable(view)
        except UnfitError as error:
            raise PerceptionError(f"{path}: {frames.cameras[camera].image}: {error}") from error
        yield view


def prepare(recipe: Recipe, config: BevDetConfig, scratch: Path) -> list[Recording]:
    """`config` must be that of `config_to_learn`."""
    sources = recipe.sources()
    files = [scratch / f"{index}.images" for index in range(len(sources))]
    workers = min(len(sources), len(os.sched_getaffinity(0)))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _on_one_thread)
    try:
        seeds = range(len(sources))
        results = pool.map(partial(_prepare_one, recipe, config), sources, seeds, files)
        recordings = list(progress_bar(results, "Preparing", len(sources), unit="drive"))
    finally:
        pool.shutdown(cancel_futures=True)
    if others := sorted(set(chain.from_iterable(each.other_classes for each in recordings))):
        logger.warning("Not learned, as the model lacks them: %s", ", ".join(others))
    return recordings


def _on_one_thread() -> None:
    cv2.setNumThreads(1)


def _prepare_one(
    recipe: Recipe, config: BevDetConfig, source: Path | int, seed: int, file: Path
) -> Recording:
    """The source is a bag, or the seed of a drive to simulate."""
    if isinstance(source, int):
        settings, cameras = varied_drive(source)
        drive = Drive(settings, cameras=cameras)
        simulated = write_bag(file.with_suffix(""), chain.from_iterable(drive))
        recording = _prepare_one(recipe, config, simulated, seed, file)
        shutil.rmtree(simulated)
        return recording
    samples: list[Sample] = []
    with Bag(source) as bag, file.open("wb") as output:
        frames = RigRecording(bag, recipe.rig)
        truth = BoxTruth(frames, list(config.classes), recipe.truth)
        ledger, body = frames.ledger, Body(recipe.rig, len(frames.cameras))
        sampler = Sampler(config, len(frames.cameras), seed)
        for frame, labels in truth.pair(frames):
            if labels is None or not all(frame.views):
                ledger.publish_set(list(frame.present))
                continue
            try:
                images, sample = sampler.sample(
                    without_known_tilt(body.masked(frame), config), labels
                )
            except InputError as error:
                ledger.drop_set(error)
                continue
            ledger.publish_set(list(frame.present))
            # A tilt can tip a camera into one view more, for which the file has no room.
            if not samples or len(images) == len(samples[0].descriptors):
                output.write(images.data)
                samples.append(sample)
        for problem in final_problems(bag, ledger):
            logger.warning(problem)
    if not samples:
        raise PerceptionError(f"{source} has no whole set with ground truth within 50 ms of it")
    return Recording(file, samples, truth.other_classes)
