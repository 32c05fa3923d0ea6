"""A node's health, for /diagnostics and the log."""

from collections import Counter, deque
from statistics import median

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from bev_perception.sensors.rig import Rig


class Diagnostics:
    def __init__(self, node: Node, rig: Rig, hardware: str) -> None:
        self._node, self._rig, self._hardware = node, rig, hardware
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._durations: deque[float] = deque(maxlen=100)
        self._frames = self._reported_frames = 0
        self._reported: Counter[str] = Counter()
        self._logged: set[str] = set()

    def count_frame(self, seconds: float) -> None:
        self._durations.append(seconds)
        self._frames += 1

    def publish(self) -> None:
        """The level speaks of the time since the last call, and the values of the whole run."""
        frames, problems = self._frames, self._rig.problems()
        complaints = list(problems - self._reported)
        if silent := self._rig.silent_topics():
            complaints = [f"Waiting for {', '.join(silent)}"]
        for complaint in set(complaints) - self._logged:
            self._node.get_logger().warning(complaint)
        self._logged.update(complaints)

        status = DiagnosticStatus(name=self._node.get_fully_qualified_name())
        status.hardware_id = self._hardware
        idle = frames == self._reported_frames
        status.level = DiagnosticStatus.WARN if complaints or idle else DiagnosticStatus.OK
        status.message = "; ".join(complaints) or ("No frame in the last second" if idle else "OK")
        values: dict[str, object] = {"frames": frames, **problems}
        if durations := self._durations.copy():
            values["processing_ms"] = f"{1000 * median(durations):.2f}"
        status.values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        array = DiagnosticArray(status=[status])
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(array)
        self._reported, self._reported_frames = problems, frames
