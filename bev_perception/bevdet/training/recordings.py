"""Bags, prepared once for training: the images of their views in a file, and the rest in memory."""

import logging
import os
import shutil
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.pipeline import without_known_tilt
from bev_perception.bevdet.training.recipe import Recipe
from bev_perception.bevdet.training.samples import Sample, Sampler
from bev_perception.bevdet.training.simulated_rigs import varied_drive
from bev_perception.errors import InputError, PerceptionError
from bev_perception.progress import progress_bar
from bev_perception.recordings.box_truth import BoxTruth
from bev_perception.recordings.faults import final_problems
from bev_perception.recordings.rig import RigRecording
from bev_perception.sensors.body import Body
from bev_perception.simulation.driving.drive import Drive
from bev_perception.training.workers import worker_pool

logger = logging.getLogger(__name__)


class PreparedRecording(NamedTuple):
    """The samples of one bag, and the file that holds their images."""

    image_file: Path
    """The file of bytes [sample, view, row, column, BGR]."""
    samples: list[Sample]
    other_classes: list[str]
    """The classes in the bag's ground truth that the model lacks."""

    @property
    def views(self) -> int:
        """The number of views in each sample."""
        return len(self.samples[0].descriptors)


def prepare(recipe: Recipe, config: BevDetConfig, scratch: Path) -> list[PreparedRecording]:
    """Prepare the recipe's bags or simulated drives on all cores, with their files in `scratch`.

    `config` must be that of `config_to_learn`.
    """
    sources = recipe.sources()
    seeds = range(len(sources))
    image_files = [scratch / f"{index}.images" for index in range(len(sources))]
    workers = min(len(sources), len(os.sched_getaffinity(0)))
    with worker_pool(workers) as pool:
        results = pool.map(partial(_prepare_source, recipe, config), sources, seeds, image_files)
        recordings = list(progress_bar(results, "Preparing", len(sources), unit="drive"))

    other_classes = set(chain.from_iterable(recording.other_classes for recording in recordings))
    if other_classes:
        logger.warning("Not learned, as the model lacks them: %s", ", ".join(sorted(other_classes)))
    return recordings


def _prepare_source(
    recipe: Recipe, config: BevDetConfig, source: Path | int, seed: int, image_file: Path
) -> PreparedRecording:
    """Prepare a bag or, if the source is a number, the simulated drive that it seeds."""
    if not isinstance(source, int):
        return _prepare_bag(recipe, config, source, seed, image_file)
    settings, cameras = varied_drive(source)
    drive = Drive(settings, cameras=cameras)
    bag = write_bag(image_file.with_suffix(""), chain.from_iterable(drive))
    prepared = _prepare_bag(recipe, config, bag, seed, image_file)
    shutil.rmtree(bag)
    return prepared


def _prepare_bag(
    recipe: Recipe, config: BevDetConfig, path: Path, seed: int, image_file: Path
) -> PreparedRecording:
    """Prepare one bag. The seed decides the pitch errors of its samples."""
    with Bag(path) as bag, image_file.open("wb") as output:
        recording = RigRecording(bag, recipe.rig)
        truth = BoxTruth(recording, list(config.classes), recipe.truth)
        body = Body(recipe.rig, len(recording.cameras))
        samples = _write_samples(recording, truth, body, config, seed, output)
        for problem in final_problems(bag, recording.ledger):
            logger.warning(problem)
    if not samples:
        raise PerceptionError(f"{path} has no whole set with ground truth within 50 ms of it")
    return PreparedRecording(image_file, samples, truth.other_classes)


def _write_samples(
    recording: RigRecording,
    truth: BoxTruth,
    body: Body,
    config: BevDetConfig,
    seed: int,
    output: BinaryIO,
) -> list[Sample]:
    """Write the images of each whole frame that has ground truth, and return their samples."""
    ledger = recording.ledger
    sampler = Sampler(config, len(recording.cameras), seed)
    samples: list[Sample] = []
    for frame, labels in truth.pair(recording):
        if labels is None or not all(frame.views):
            ledger.publish_set(list(frame.present))
            continue
        try:
            as_seen = without_known_tilt(body.masked(frame), config)
            images, sample = sampler.sample(as_seen, labels)
        except InputError as error:
            ledger.drop_set(error)
            continue
        ledger.publish_set(list(frame.present))
        # A tilt can tip a camera into one view more, for which the file has no room.
        if not samples or len(images) == len(samples[0].descriptors):
            output.write(images.data)
            samples.append(sample)
    return samples
