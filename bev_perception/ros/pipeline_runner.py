"""What every node does with its cameras: subscribe, work on the newest frames, and publish."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

from rclpy.node import Node

from bev_perception.results.outputs import OutputTopic
from bev_perception.ros.camera_subscriptions import CameraSubscriptions
from bev_perception.ros.diagnostics import Diagnostics
from bev_perception.ros.message_types import MessagePool, message_class
from bev_perception.ros.worker import NewestWorker
from bev_perception.seam.family import AnyFamily
from bev_perception.sensors.stamps import SECOND

logger = logging.getLogger(__name__)


class _Arrival(NamedTuple):
    frame: Any
    time: float
    """The monotonic time at which the frame's first image came."""


class PipelineRunner:
    """A family's pipeline between a node's topics. It lives from configuration to clean-up."""

    def __init__(
        self, node: Node, family: AnyFamily, settings: Any, on_failure: Callable[[], None]
    ) -> None:
        """`on_failure` is called on the worker's thread, after which `health` raises the cause."""
        self._node = node
        self._settings = settings
        self._assembler = family.live_assembler(settings)
        cameras = self._assembler.topics
        self._pipeline = family.load(settings, len(cameras), live=True)
        self._pipeline.start(cameras, self._assembler.ledger)
        self._diagnostics = Diagnostics(self._assembler, self._pipeline.engine.name)
        self._messages = MessagePool()
        self._worker = NewestWorker(self._work, on_failure)
        self._inputs = CameraSubscriptions(node, self._assembler, self._submit, self._look_ahead)
        outputs = family.outputs(settings, cameras)
        self._publishers = [
            self._advertise(outputs.topics(queue)) for queue in range(self._assembler.queues)
        ]

    def change(self, settings: Any) -> None:
        """Use new settings from the next frame on."""
        self._settings = settings
        if hasattr(settings, "max_skew"):
            self._assembler.synchroniser.max_skew = round(settings.max_skew * SECOND)

    def start(self) -> None:
        self._worker.start()
        self._inputs.open_images()
        logger.info("Ready for %s", ", ".join(camera.image for camera in self._assembler.topics))

    def stop(self) -> None:
        self._inputs.close_images()
        self._assembler.clear("the node was deactivated")
        dropped = self._worker.stop()
        for _ in range(dropped):
            self._assembler.ledger.drop_set("the node was deactivated")

    def close(self) -> None:
        self._inputs.close()
        for of_one_queue in self._publishers:
            for publisher, _ in of_one_queue:
                self._node.destroy_publisher(publisher)

    def health(self) -> list[Any]:
        """Return the node's status and then each camera's, or raise what has ended the work."""
        if self._worker.failure:
            raise self._worker.failure
        self._inputs.tend()
        values = {**self._pipeline.health(), **self._assembler.health()}
        return self._diagnostics.statuses(self._inputs.last_arrivals, values)

    def _advertise(self, topics: Sequence[OutputTopic[Any]]) -> list[tuple[Any, OutputTopic[Any]]]:
        publishers = []
        for topic in topics:
            package = topic.message_type.partition("/")[0]
            if topic.optional and not find_spec(package):
                logger.warning("Install %s to get %s", package, topic.name)
            elif topic.published:
                kind = message_class(topic.message_type)
                publishers.append((self._node.create_publisher(kind, topic.name, 10), topic))
        return publishers

    def _submit(self, frame: Any, arrival_time: float) -> None:
        queue = self._assembler.queue_of(frame)
        replaced_an_older = self._worker.submit(_Arrival(frame, arrival_time), queue)
        if replaced_an_older:
            self._assembler.ledger.drop_set("inference is slower than the cameras")

    def _look_ahead(self) -> None:
        """Offer the pipeline a head start. The executor calls this after each message."""
        if not self._pipeline.takes_previews:
            return
        if incomplete := self._assembler.preview():
            self._worker.in_spare_time(partial(self._pipeline.preview, incomplete))

    def _work(self, arrivals: Mapping[int, _Arrival]) -> None:
        """Process and publish the newest frame of each queue, on the worker's thread."""
        start = time.monotonic()
        frames = [arrival.frame for arrival in arrivals.values()]
        results = self._pipeline.prepare(frames, self._settings).run()
        by_queue = {self._assembler.queue_of(result.frame): result for result in results}
        for queue, result in by_queue.items():
            self._publish(queue, result)

        end = time.monotonic()
        now_ns = self._node.get_clock().now().nanoseconds
        for queue in by_queue:
            frame, arrival_time = arrivals[queue]
            self._diagnostics.time_frame(
                processing=end - start,
                latency=end - arrival_time,
                result_age=(now_ns - frame.stamp_ns) / SECOND,
            )
        self._messages.refill()

    def _publish(self, queue: int, result: Any) -> None:
        for publisher, topic in self._publishers[queue]:
            if not publisher.get_subscription_count():
                continue
            if message := topic.convert(result, self._messages.take):
                publisher.publish(message)
