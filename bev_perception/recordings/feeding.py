"""Feeds recorded messages to an assembler, as the node feeds it live ones."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from typing import Any

from bev_perception.bags.source import Source
from bev_perception.recordings.faults import refuse_misconfigured
from bev_perception.recordings.motion import transform_topics
from bev_perception.sensors.assembly.assembler import AnyFrame, FrameAssembler
from bev_perception.sensors.decoding.packets import with_header
from bev_perception.sensors.stamps import stamp_ns

_MOST_REFUSED_INFOS = 1000
"""How many of a camera's CameraInfo messages are searched for a usable one."""

_Handler = Callable[[Any], None]


def read_frames(source: Source, assembler: FrameAssembler[AnyFrame]) -> Iterator[AnyFrame]:
    """Yield the source's frames. Enter what becomes of each in the assembler's ledger."""
    handlers: defaultdict[str, list[_Handler]] = defaultdict(list)
    is_static = transform_topics(source, assembler.topics) if assembler.tree else {}
    for topic, static in is_static.items():
        handlers[topic].append(partial(assembler.add_transforms, static=static))
    if assembler.odom_topic:
        handlers[assembler.odom_topic].append(assembler.add_odometry)

    # What is sent only once may have been recorded after the first images.
    static_topics = [topic for topic, static in is_static.items() if static]
    for _, message in source.messages(static_topics):
        assembler.add_transforms(message, static=True)
    for camera, topics in enumerate(assembler.topics):
        if topics.info:
            taken = _calibrate(assembler, camera, source)
            handlers[topics.info].append(_skipping(taken, partial(assembler.add_info, camera)))
        handlers[topics.image].append(partial(assembler.add_image, camera))

    camera_of = {topics.image: camera for camera, topics in enumerate(assembler.topics)}
    for recorded_ns, topic, message in source.timed_messages(handlers):
        if topic in camera_of:
            assembler.note_lead(camera_of[topic], stamp_ns(with_header(message)) - recorded_ns)
        for handle in handlers[topic]:
            handle(message)
        yield from assembler.frames()
        if topic == assembler.topics[0].image:
            refuse_misconfigured(source, assembler.ledger)
    yield from assembler.finish()


def _calibrate(assembler: FrameAssembler[Any], camera: int, source: Source) -> int:
    """Give a camera its CameraInfo up to the first usable one, and return how many that took."""
    feed = assembler.feeds[camera]
    taken = 0
    for _, info in islice(source.messages([feed.topics.info]), _MOST_REFUSED_INFOS):
        assembler.add_info(camera, info)
        taken += 1
        if feed.has_been_calibrated:
            break
    feed.camera(0)  # It raises if all were refused.
    return taken


def _skipping(skipped: int, handle: _Handler) -> _Handler:
    """Return a handler that leaves out so many messages, and passes the later ones on."""
    indices = count()

    def handle_later(message: Any) -> None:
        if next(indices) >= skipped:
            handle(message)

    return handle_later
