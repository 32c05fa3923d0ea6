"""Runs the first seconds of some cameras through the node's own input code, for `doctor`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple

from bev_perception.errors import InputError, PerceptionError
from bev_perception.recordings.faults import final_problems
from bev_perception.recordings.recording import BagRecording
from bev_perception.sensors.assembly.assembler import AnyFrame
from bev_perception.sensors.depth import Depth
from bev_perception.sensors.image import Image
from bev_perception.sensors.stamps import SECOND

_SURVEYED = 5 * SECOND


class Finding(NamedTuple):
    """One line of the doctor's report."""

    level: Literal["ok", "warn", "FAIL"]
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.level:5}{self.subject}: {self.text}"


class Survey(Generic[AnyFrame]):
    """What holds for any cameras: their sizes and rates, and whether their images can be used.

    Making one raises an error if they give no frame at all. A family may add checks of its own.
    """

    def __init__(self, recording: BagRecording[AnyFrame]) -> None:
        self.recording = recording
        self.samples: dict[int, AnyFrame] = {}
        """For each queue, a frame that has as many cameras as any."""
        self._most_cameras = 0
        self._sizes: dict[int, tuple[int, int]] = {}
        """The size of each camera of which an image has been decoded."""
        start = None
        for frame in recording:
            if start is None:
                start = frame.stamp_ns
            self._examine(frame)
            if abs(frame.stamp_ns - start) > _SURVEYED:
                break
        self._problems = final_problems(recording.name, recording.ledger)

    def findings(self) -> Iterator[Finding]:
        for camera, topics in enumerate(self.recording.cameras):
            if camera in self._sizes:
                yield self._describe_camera(camera)
            else:
                fault = self.recording.ledger.cameras[camera].fault
                yield Finding("FAIL", topics.image, str(fault or "none of its images joined a set"))
        sets = self.recording.ledger.sets().published
        skew_ms = self.recording.assembler.skew_ns / 1e6
        yield Finding("ok", "Sets", f"{sets} were made, the last with {skew_ms:.0f} ms of skew")
        for problem in self._problems:
            yield Finding("warn", "Input", problem)

    def parameters(self) -> dict[str, Any]:
        """Return the parameters that the node needs for these cameras."""
        return self.recording.parameters()

    def save_views(self, path: Path) -> None:
        """Draw what the network is given of each camera, as a PNG file."""
        raise PerceptionError("--views is for models of 3D boxes, which are given levelled views")

    def _observe(self, frame: AnyFrame, cameras: list[int]) -> None:
        """Take note of a frame in which the images of these cameras can be used."""

    def _describe_camera(self, camera: int) -> Finding:
        topic = self.recording.cameras[camera].image
        width, height = self._sizes[camera]
        rate = self.recording.source.rate(topic)
        return Finding("ok", topic, f"{width}x{height} at {rate:.1f} Hz")

    def _examine(self, frame: AnyFrame) -> None:
        images = self.recording.assembler.images_in(frame)
        usable = [camera for camera, image in images.items() if self._decodes(camera, image)]
        if not usable:
            self.recording.ledger.drop_set("no camera gave a usable image")
            return
        self.recording.ledger.publish_set(usable)
        if len(usable) >= self._most_cameras:
            self._most_cameras = len(usable)
            self.samples[self.recording.queue_of(frame)] = frame
        self._observe(frame, usable)

    def _decodes(self, camera: int, image: Image | Depth) -> bool:
        """Tell whether an image can be used. A camera that has worked once is believed."""
        try:
            if camera not in self._sizes:
                image.decoded()
        except InputError as error:
            self.recording.ledger.drop_image(camera, error)
            return False
        self._sizes[camera] = image.size
        return True
