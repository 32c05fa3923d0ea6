"""The health of cameras and of the work on their frames, for /diagnostics and the log."""

import logging
import time
from collections import Counter, deque
from collections.abc import Mapping
from statistics import median
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from bev_perception.sensors.assembly.assembler import FrameAssembler

logger = logging.getLogger(__name__)
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_SILENCE_SECONDS = 2.0


class Diagnostics:
    """Levels and messages speak of the time since the last report, and counts of the whole run."""

    def __init__(self, assembler: FrameAssembler[Any], hardware: str) -> None:
        self._assembler, self._hardware = assembler, hardware
        self._timings: deque[dict[str, float]] = deque(maxlen=100)
        self._reported_at, self._reported_frames = time.monotonic(), 0
        self._reported_problems: Counter[str] = Counter()
        self._reported_cameras = [(0, 0)] * len(assembler.topics)
        self._logged: set[str] = set()

    def time_frame(self, **seconds: float) -> None:
        self._timings.append(seconds)

    def statuses(
        self, last_arrivals: Mapping[int, float], values: dict[str, object]
    ) -> list[DiagnosticStatus]:
        assembler, now = self._assembler, time.monotonic()
        cameras = [self._camera(c, now, last_arrivals.get(c)) for c in range(len(assembler.topics))]
        sets, problems = assembler.ledger.snapshot()
        complaints = list(problems - self._reported_problems)
        faults = [camera.message for camera in cameras if camera.level == ERROR]
        complaints += [f for f in faults if not any(f in complaint for complaint in complaints)]
        if silent := assembler.silent_topics():
            complaints.insert(0, f"Waiting for {', '.join(silent)}")
        if sets.published == self._reported_frames and not complaints:
            complaints = ["No frame in the last second"]
        else:
            for complaint in complaints:
                self._log_once(complaint)

        values |= {f"sets_{name}": count for name, count in sets._asdict().items()}
        values |= {"frames": sets.published, "skew_ms": _ms(assembler.skew_ns / 1e9)}
        timings = self._timings.copy()
        for name in timings[0] if timings else ():
            values[f"{name}_ms"] = _ms(median(timing[name] for timing in timings))
        level = ERROR if faults else WARN if complaints else OK
        self._reported_at, self._reported_frames = now, sets.published
        self._reported_problems = problems
        return [self._status("", level, "; ".join(complaints), {**values, **problems}), *cameras]

    def _camera(self, camera: int, now: float, last_arrival: float | None) -> DiagnosticStatus:
        topic, account = (
            self._assembler.topics[camera].image,
            self._assembler.ledger.cameras[camera],
        )
        received, lost = self._reported_cameras[camera]
        self._reported_cameras[camera] = account.received, account.refused + account.missing
        values = {
            "rate_hz": f"{(account.received - received) / (now - self._reported_at):.1f}",
            "age_ms": "never" if last_arrival is None else _ms(now - last_arrival),
            "received": account.received,
            "dropped": account.dropped,
            "sets_missed": account.missing,
        }
        if last_arrival is None:
            level, message = WARN, f"Waiting for {topic}"
        elif account.fault:
            level, message = ERROR, str(account.fault)
        elif now - last_arrival > _SILENCE_SECONDS:
            level, message = ERROR, f"{topic} has gone silent"
        elif account.refused + account.missing > lost:
            level, message = WARN, f"Some sets went without {topic}"
        else:
            level, message = OK, ""
        return self._status(topic, level, message, values)

    def _status(
        self, name: str, level: bytes, message: str, values: Mapping[str, object]
    ) -> DiagnosticStatus:
        status = DiagnosticStatus(name=name, level=level, message=message or "OK")
        status.hardware_id = self._hardware
        status.values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        return status

    def _log_once(self, complaint: str) -> None:
        if complaint not in self._logged and len(self._logged) < 1000:
            self._logged.add(complaint)
            logger.warning(complaint)


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:.2f}"
