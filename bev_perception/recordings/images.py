"""Runs every image of a bag through the same pipeline as the instances node."""

import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain

from bev_perception.bags.reader import Bag
from bev_perception.bags.source import IMAGES
from bev_perception.errors import PerceptionError
from bev_perception.instances.pipeline import Outcome, Pipeline
from bev_perception.instances.settings import InstanceSettings
from bev_perception.overlap import on_a_thread
from bev_perception.recordings.cameras import recorded
from bev_perception.recordings.faults import final_problems
from bev_perception.recordings.feeding import read_frames
from bev_perception.sensors.assembly.images import CameraImage, ImageAssembler
from bev_perception.sensors.decoding.encodings import is_depth
from bev_perception.sensors.settings import MAX_CAMERAS
from bev_perception.sensors.topics import COMPRESSED

logger = logging.getLogger(__name__)


def image_topics(bag: Bag, settings: InstanceSettings) -> list[str]:
    """Those that are named, or all but depth and the compressed copies of raw ones."""
    images = bag.topics_of_type(*IMAGES)
    if settings.image_topics:
        return [recorded(bag, images, name, name + COMPRESSED) for name in settings.image_topics]
    copies = {topic + COMPRESSED for topic in images}
    topics = [t for t in images if t not in copies and not is_depth(next(bag.messages([t]))[1])]
    if not 0 < len(topics) <= MAX_CAMERAS:
        raise PerceptionError(
            f"{bag} has {len(topics)} image topics, and 1 to {MAX_CAMERAS} can be used. "
            f"Its topics are: {', '.join(bag.topics)}"
        )
    return topics


def replayed(
    bag: Bag, topics: list[str], settings: InstanceSettings
) -> Generator[Outcome, None, None]:
    """In the order of recording. Close it before the bag."""
    logger.info("Cameras: %s", ", ".join(topics))
    streams = ImageAssembler(topics)
    with closing(on_a_thread(_sweeps(read_frames(bag, streams)))) as sweeps:
        if first := next(sweeps, None):
            pipeline, threshold = Pipeline(settings, streams.ledger), settings.score_threshold
            results = (pipeline.process(sweep, threshold) for sweep in chain([first], sweeps))
            with closing(on_a_thread(results)) as inferred:
                yield from chain.from_iterable(inferred)
    for problem in final_problems(bag, streams.ledger):
        logger.warning(problem)


def _sweeps(frames: Iterable[CameraImage]) -> Iterator[list[CameraImage]]:
    """Runs in which no camera comes twice."""
    sweep: dict[int, CameraImage] = {}
    for frame in frames:
        if frame.camera in sweep:
            yield list(sweep.values())
            sweep = {}
        sweep[frame.camera] = frame
    if sweep:
        yield list(sweep.values())
