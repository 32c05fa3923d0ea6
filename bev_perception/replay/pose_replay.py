"""Runs a bag or a BOP folder through the same pipeline as the pose node, dropping nothing."""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Protocol

from bev_perception.bags.reader import Bag
from bev_perception.datasets.bop import find_scenes
from bev_perception.errors import InputError, PerceptionError
from bev_perception.overlap import on_a_thread, on_threads
from bev_perception.pvn3d.estimator import Estimator
from bev_perception.pvn3d.pipeline import Outcome, Pipeline, load_estimator
from bev_perception.pvn3d.settings import PoseSettings
from bev_perception.recordings.bop import BopRecording
from bev_perception.recordings.faults import final_problems
from bev_perception.recordings.rgbd import RgbdBag
from bev_perception.replay.banks import in_turns
from bev_perception.results.poses.objects import RigidObject
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.image import CompressedImage
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.rgbd import RgbdFrame

logger = logging.getLogger(__name__)
_Pair = tuple[RgbdFrame, list[Pose] | None]


class Recording(Protocol):
    name: str
    ledger: Ledger
    rate: float
    expected: int

    def frames(self, objects: Mapping[int, RigidObject] | None) -> Iterator[_Pair]:
        """Each with the true poses of these objects, if they are asked for and known."""


@contextmanager
def open_recording(
    path: Path, settings: PoseSettings, start_offset: float, truth_namespace: str = ""
) -> Iterator[Recording]:
    if scenes := find_scenes(path.expanduser()):
        if start_offset:
            raise PerceptionError(f"{path} is a BOP folder, and has no time: leave out the offset")
        yield BopRecording(path, scenes)
    else:
        with Bag(path, start_offset) as bag:
            yield RgbdBag(bag, settings, truth_namespace)


def replayed(
    recording: Recording,
    settings: PoseSettings,
    objects: Mapping[int, RigidObject] | None = None,
    load: Callable[[PoseSettings], Estimator] = load_estimator,
) -> Generator[tuple[Outcome, list[Pose] | None], None, None]:
    """Reading, decoding and inference overlap. Close it before the recording."""
    with ExitStack() as stages:
        read = stages.enter_context(closing(on_a_thread(recording.frames(objects))))
        # Not sooner: a recording at fault should not first wait for an engine to build.
        if first := next(read, None):
            pipeline = Pipeline(load(settings), recording.ledger)
            plain = stages.enter_context(closing(on_threads(_decoded, chain([first], read))))
            ready = in_turns(recording.name, recording.ledger, pipeline.prepare, plain)
            for prepared, truth in stages.enter_context(closing(on_a_thread(ready))):
                yield pipeline.infer(prepared, settings), truth
    for problem in final_problems(recording.name, recording.ledger):
        logger.warning(problem)


def _decoded(pair: _Pair) -> _Pair:
    """A PNG takes longer to decode than the network to run. The pipeline names any fault."""
    frame, truth = pair
    with suppress(InputError):
        frame = replace(frame, depth=frame.depth.decoded())
        if isinstance(frame.colour, CompressedImage) and not frame.colour.is_whole_jpeg:
            frame = replace(frame, colour=frame.colour.decoded())
    return frame, truth
