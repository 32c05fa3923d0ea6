"""The health of cameras and of the work on their frames, for /diagnostics and the log."""

import logging
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from bev_perception.sensors.assembly.assembler import FrameAssembler
from bev_perception.sensors.stamps import SECOND

logger = logging.getLogger(__name__)
_SILENCE_SECONDS = 2.0
"""The time without an image after which a camera is at fault."""
_TIMED_FRAMES = 100
"""The number of recent frames over which each median time is taken."""
_MOST_LOGGED_COMPLAINTS = 1000


class _CameraCounts(NamedTuple):
    received: int = 0
    lost: int = 0
    """The number of the camera's images that were refused or missing."""


class Diagnostics:
    """Reports the status of a node and of each of its cameras.

    Levels and messages speak of the time since the last report, and counts of the whole run.
    """

    def __init__(self, assembler: FrameAssembler[Any], hardware: str) -> None:
        self._assembler = assembler
        self._hardware = hardware
        self._timings: deque[dict[str, float]] = deque(maxlen=_TIMED_FRAMES)
        self._logged: set[str] = set()
        # The state at the last report, with which the next one is compared.
        self._reported_at = time.monotonic()
        self._reported_frames = 0
        self._reported_problems: Counter[str] = Counter()
        self._reported_cameras = [_CameraCounts()] * len(assembler.topics)

    def time_frame(self, **seconds: float) -> None:
        """Note a frame's durations. Reports give the median of each as NAME_ms."""
        self._timings.append(seconds)

    def statuses(
        self, last_arrivals: Mapping[int, float], values: dict[str, object]
    ) -> list[DiagnosticStatus]:
        """Return the node's status, which shows `values` too, and then each camera's.

        `last_arrivals` holds the monotonic time at which each camera's latest image arrived.
        """
        now = time.monotonic()
        cameras = [
            self._camera_status(camera, now, last_arrivals.get(camera))
            for camera in range(len(self._assembler.topics))
        ]
        faults = [camera.message for camera in cameras if camera.level == DiagnosticStatus.ERROR]
        sets, problems = self._assembler.ledger.snapshot()

        complaints = self._complaints(problems, faults)
        for complaint in complaints:
            self._log_once(complaint)
        if not complaints and sets.published == self._reported_frames:
            complaints = ["No frame in the last second"]

        if faults:
            level = DiagnosticStatus.ERROR
        elif complaints:
            level = DiagnosticStatus.WARN
        else:
            level = DiagnosticStatus.OK

        values |= {f"sets_{name}": count for name, count in sets._asdict().items()}
        values["frames"] = sets.published
        values["skew_ms"] = _milliseconds(self._assembler.skew_ns / SECOND)
        values |= self._median_times()
        node = self._status("", level, "; ".join(complaints), {**values, **problems})

        self._reported_at = now
        self._reported_frames = sets.published
        self._reported_problems = problems
        return [node, *cameras]

    def _complaints(self, problems: Counter[str], faults: Sequence[str]) -> list[str]:
        """Return the silent topics, the ledger's new problems, and the cameras' other faults."""
        new_problems = list(problems - self._reported_problems)
        complaints = []
        if silent_topics := self._assembler.silent_topics():
            complaints.append(f"Waiting for {', '.join(silent_topics)}")
        complaints += new_problems
        for fault in faults:
            if not any(fault in problem for problem in new_problems):
                complaints.append(fault)
        return complaints

    def _median_times(self) -> dict[str, str]:
        timings = self._timings.copy()  # The worker's thread appends to them.
        if not timings:
            return {}
        medians = {}
        for name in timings[0]:
            seconds = median(timing[name] for timing in timings)
            medians[f"{name}_ms"] = _milliseconds(seconds)
        return medians

    def _camera_status(
        self, camera: int, now: float, last_arrival: float | None
    ) -> DiagnosticStatus:
        topic = self._assembler.topics[camera].image
        account = self._assembler.ledger.cameras[camera]
        before = self._reported_cameras[camera]
        counts = _CameraCounts(account.received, lost=account.refused + account.missing)
        self._reported_cameras[camera] = counts

        rate = (counts.received - before.received) / (now - self._reported_at)
        values = {
            "rate_hz": f"{rate:.1f}",
            "age_ms": "never" if last_arrival is None else _milliseconds(now - last_arrival),
            "received": account.received,
            "dropped": account.dropped,
            "sets_missed": account.missing,
        }
        if last_arrival is None:
            return self._status(topic, DiagnosticStatus.WARN, f"Waiting for {topic}", values)
        if account.fault:
            return self._status(topic, DiagnosticStatus.ERROR, str(account.fault), values)
        if now - last_arrival > _SILENCE_SECONDS:
            return self._status(topic, DiagnosticStatus.ERROR, f"{topic} has gone silent", values)
        if counts.lost > before.lost:
            message = f"Some sets went without {topic}"
            return self._status(topic, DiagnosticStatus.WARN, message, values)
        return self._status(topic, DiagnosticStatus.OK, "", values)

    def _status(
        self, name: str, level: bytes, message: str, values: Mapping[str, object]
    ) -> DiagnosticStatus:
        status = DiagnosticStatus(name=name, level=level, message=message or "OK")
        status.hardware_id = self._hardware
        status.values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        return status

    def _log_once(self, complaint: str) -> None:
        if complaint not in self._logged and len(self._logged) < _MOST_LOGGED_COMPLAINTS:
            self._logged.add(complaint)
            logger.warning(complaint)


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:.2f}"
