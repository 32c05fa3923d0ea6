"""What every node does with its cameras: subscribe, work on the newest frame, publish, report."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from rclpy.node import Node

from bev_perception.messages.kinds import New
from bev_perception.ros.camera_subscriptions import CameraSubscriptions
from bev_perception.ros.diagnostics import Diagnostics
from bev_perception.ros.message_types import message_class, new_message
from bev_perception.ros.worker import NewestWorker
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.streams import AnyFrame, Streams

logger = logging.getLogger(__name__)
Result = TypeVar("Result")


class CameraJob(Generic[AnyFrame, Result]):
    """A `Job` of a `ManagedNode`. A subclass gives `_process`, and advertises its topics."""

    def __init__(self, node: Node, settings: Any, streams: Streams[AnyFrame], engine: str) -> None:
        self._node, self._settings, self._streams = node, settings, streams
        self._diagnostics = Diagnostics(streams, engine)
        self._outputs: list[tuple[Any, Callable[[Result, New], Any]]] = []
        self._worker = NewestWorker(self._work, on_failure=node.report_now)
        self._inputs = CameraSubscriptions(node, streams, self._submit)

    def change(self, settings: Any) -> None:
        self._settings = settings
        self._streams.synchroniser.max_skew = round(settings.max_skew * SECOND)

    def start(self) -> None:
        self._worker.start()
        self._inputs.open_images()
        logger.info("Ready for %s", ", ".join(each.image for each in self._streams.topics))

    def stop(self) -> None:
        self._inputs.close_images()
        self._streams.clear("the node was deactivated")
        if self._worker.stop():
            self._streams.ledger.drop_set("the node was deactivated")

    def close(self) -> None:
        self._inputs.close()
        for publisher, _ in self._outputs:
            self._node.destroy_publisher(publisher)

    def health(self) -> list[Any]:
        if self._worker.failure:
            raise self._worker.failure
        self._inputs.tend()
        warnings, values = self._state()
        return self._diagnostics.statuses(self._inputs.last_arrivals, warnings, **values)

    def _process(self, frame: AnyFrame) -> Result | None:
        """On the worker's thread. It enters the frame in the ledger."""
        raise NotImplementedError

    def _state(self) -> tuple[Sequence[str], dict[str, object]]:
        """Lasting warnings, and values for the diagnostics."""
        return [], {}

    def _advertise(self, topic: str, kind: str, convert: Callable[[Result, New], Any]) -> None:
        """`convert` may return None, for nothing to publish."""
        self._outputs.append((self._node.create_publisher(message_class(kind), topic, 10), convert))

    def _submit(self, frame: AnyFrame, arrival: float) -> None:
        if self._worker.submit((frame, arrival)):
            self._streams.ledger.drop_set("inference is slower than the cameras")

    def _work(self, job: tuple[AnyFrame, float]) -> None:
        (frame, arrival), start = job, time.monotonic()
        if (result := self._process(frame)) is None:
            return
        for publisher, convert in self._outputs:
            if publisher.get_subscription_count() and (message := convert(result, new_message)):
                publisher.publish(message)
        end, age = time.monotonic(), self._node.get_clock().now().nanoseconds - frame.stamp_ns
        self._diagnostics.time_frame(
            processing=end - start, latency=end - arrival, result_age=age / SECOND
        )
