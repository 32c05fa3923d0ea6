"""Decodes the videos of several cameras side by side, and keeps their messages in order."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from bev_perception.sensors.decoding.packets import as_packet
from bev_perception.sensors.decoding.video import VideoDecoder

CameraOutcome = tuple[int, Any]
"""A camera's index with an image message, or with the InputError for which it has no picture."""


class VideoStreams:
    """A queue that takes the cameras' messages, and gives them out with pictures for packets.

    Each camera has at most one message in it, so its packets are decoded one after the other.
    """

    def __init__(self, topics: Sequence[str], on_decoded: Callable[[], None] | None) -> None:
        """`on_decoded` is called from another thread whenever `take_ready` may have more."""
        self._decoders = [VideoDecoder(topic) for topic in topics]
        self._on_decoded = on_decoded
        self._threads = ThreadPoolExecutor(len(topics), thread_name_prefix="video")
        self._queue: deque[tuple[int, Future[list[Any]]]] = deque()

    def add(self, camera: int, message: Any) -> list[CameraOutcome]:
        """Queue a message, and return all that had to leave to make room for it."""
        released: list[CameraOutcome] = []
        while any(queued == camera for queued, _ in self._queue):
            released += self._take_oldest()

        future: Future[list[Any]]
        if packet := as_packet(message):
            future = self._threads.submit(self._decoders[camera].decode, packet)
            if on_decoded := self._on_decoded:
                future.add_done_callback(lambda _: on_decoded())
        else:  # A still image queues too, or it would run ahead of its partners.
            future = Future()
            future.set_result([message])
        self._queue.append((camera, future))
        return released

    def take_ready(self) -> Iterator[CameraOutcome]:
        """Yield what can leave without waiting."""
        while self._queue and self._queue[0][1].done():
            yield from self._take_oldest()

    def finish(self) -> Iterator[CameraOutcome]:
        """Yield all that is queued or inside a decoder, and end the threads."""
        self._threads.shutdown()
        yield from self.take_ready()
        for camera, decoder in enumerate(self._decoders):
            for outcome in decoder.finish():
                yield camera, outcome

    def _take_oldest(self) -> list[CameraOutcome]:
        camera, future = self._queue.popleft()
        return [(camera, outcome) for outcome in future.result()]
