"""What every node does with its cameras: subscribe, work on the newest frame, publish, report."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from rclpy.node import Node

from bev_perception.messages.kinds import New
from bev_perception.ros.camera_subscriptions import CameraSubscriptions
from bev_perception.ros.diagnostics import Diagnostics
from bev_perception.ros.message_types import MessagePool, message_class
from bev_perception.ros.worker import NewestWorker
from bev_perception.sensors.assembly.assembler import AnyFrame, FrameAssembler
from bev_perception.sensors.stamps import SECOND

logger = logging.getLogger(__name__)
Result = TypeVar("Result")


class PipelineRunner(Generic[AnyFrame, Result]):
    """A `Job` of a `ManagedNode`. A subclass gives `_process`, and advertises its topics."""

    def __init__(
        self, node: Node, settings: Any, streams: FrameAssembler[AnyFrame], engine: str
    ) -> None:
        self._node, self._settings, self._streams = node, settings, streams
        self._diagnostics = Diagnostics(streams, engine)
        self._outputs: list[tuple[int, Any, Callable[[Result, New], Any]]] = []
        self._stock = MessagePool()
        self._worker = NewestWorker(self._work, on_failure=node.report_now)
        self._inputs = CameraSubscriptions(node, streams, self._submit, self._look_ahead)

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
        for _ in range(self._worker.stop()):
            self._streams.ledger.drop_set("the node was deactivated")

    def close(self) -> None:
        self._inputs.close()
        for _, publisher, _ in self._outputs:
            self._node.destroy_publisher(publisher)

    def health(self) -> list[Any]:
        if self._worker.failure:
            raise self._worker.failure
        self._inputs.tend()
        warnings, values = self._state()
        return self._diagnostics.statuses(self._inputs.last_arrivals, warnings, **values)

    def _process(self, frames: Sequence[AnyFrame]) -> Mapping[int, Result]:
        """From the newest frame of each lane to their results. It enters them in the ledger."""
        raise NotImplementedError

    def _lane(self, frame: AnyFrame) -> int:
        """Each lane has topics of its own, and its frames replace only each other."""
        return 0

    def _look_ahead(self) -> None:
        """After each message, on the executor's thread."""

    def _state(self) -> tuple[Sequence[str], dict[str, object]]:
        """Lasting warnings, and values for the diagnostics."""
        return [], {}

    def _advertise(
        self, topic: str, kind: str, convert: Callable[[Result, New], Any], lane: int = 0
    ) -> None:
        """`convert` may return None, for nothing to publish."""
        self._outputs.append(
            (lane, self._node.create_publisher(message_class(kind), topic, 10), convert)
        )

    def _submit(self, frame: AnyFrame, arrival: float) -> None:
        if self._worker.submit((frame, arrival), self._lane(frame)):
            self._streams.ledger.drop_set("inference is slower than the cameras")

    def _work(self, jobs: Mapping[int, tuple[AnyFrame, float]]) -> None:
        start = time.monotonic()
        results = self._process([frame for frame, _ in jobs.values()])
        for lane, publisher, convert in self._outputs:
            wanted = lane in results and publisher.get_subscription_count()
            if wanted and (message := convert(results[lane], self._stock.take)):
                publisher.publish(message)
        end, now = time.monotonic(), self._node.get_clock().now().nanoseconds
        for frame, arrival in (jobs[lane] for lane in results):
            age = (now - frame.stamp_ns) / SECOND
            self._diagnostics.time_frame(
                processing=end - start, latency=end - arrival, result_age=age
            )
        self._stock.refill()
