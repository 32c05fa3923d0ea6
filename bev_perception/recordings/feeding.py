"""Feeds a bag's messages to the same streams as a live node's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from bev_perception.bags.source import Source, transform_topics
from bev_perception.recordings.faults import refuse_misconfigured
from bev_perception.sensors.assembly.assembler import AnyFrame, FrameAssembler


def read_frames(bag: Source, streams: FrameAssembler[AnyFrame]) -> Iterator[AnyFrame]:
    """The bag's frames. Enter what becomes of each in the streams' ledger."""
    is_static = transform_topics(bag) if streams.tree else {}
    handlers: dict[str, list[Callable[[Any], None]]] = {
        topic: [partial(streams.add_transforms, static=static)]
        for topic, static in is_static.items()
    }
    # What is sent only once may have been recorded after the first images.
    for _, message in bag.messages([topic for topic in is_static if is_static[topic]]):
        streams.add_transforms(message, static=True)
    for index, camera in enumerate(streams.topics):
        if camera.info:
            streams.add_info(index, next(bag.messages([camera.info]))[1])
            streams.feeds[index].camera(0)
            handlers.setdefault(camera.info, []).append(partial(streams.add_info, index))
        handlers.setdefault(camera.image, []).append(partial(streams.add_image, index))

    for topic, message in bag.messages(handlers):
        for handle in handlers[topic]:
            handle(message)
        yield from streams.frames()
        if topic == streams.topics[0].image:
            refuse_misconfigured(bag, streams.ledger)
    yield from streams.finish()
