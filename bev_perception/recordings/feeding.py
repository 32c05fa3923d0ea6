"""Feeds recorded messages to an assembler, as the node feeds it live ones."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from bev_perception.bags.source import Source, transform_topics
from bev_perception.recordings.faults import refuse_misconfigured
from bev_perception.sensors.assembly.assembler import AnyFrame, FrameAssembler


def read_frames(source: Source, assembler: FrameAssembler[AnyFrame]) -> Iterator[AnyFrame]:
    """Yield the source's frames. Enter what becomes of each in the assembler's ledger."""
    handlers: defaultdict[str, list[Callable[[Any], None]]] = defaultdict(list)
    is_static = transform_topics(source) if assembler.tree else {}
    for topic, static in is_static.items():
        handlers[topic].append(partial(assembler.add_transforms, static=static))
    for camera, topics in enumerate(assembler.topics):
        if topics.info:
            handlers[topics.info].append(partial(assembler.add_info, camera))
        handlers[topics.image].append(partial(assembler.add_image, camera))

    # What is sent only once may have been recorded after the first images.
    static_topics = [topic for topic, static in is_static.items() if static]
    for _, message in source.messages(static_topics):
        assembler.add_transforms(message, static=True)
    for camera, topics in enumerate(assembler.topics):
        if topics.info:
            _, first_info = next(source.messages([topics.info]))
            assembler.add_info(camera, first_info)
            assembler.feeds[camera].camera(0)  # It raises if the calibration is refused.

    for topic, message in source.messages(handlers):
        for handle in handlers[topic]:
            handle(message)
        yield from assembler.frames()
        if topic == assembler.topics[0].image:
            refuse_misconfigured(source, assembler.ledger)
    yield from assembler.finish()
