"""A recording: frames that are read from a bag or a data set, with an account of each."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, Protocol

from bev_perception.bags.source import Source
from bev_perception.recordings.feeding import read_frames
from bev_perception.sensors.assembly.assembler import AnyFrame, FrameAssembler
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.topics import CameraTopics


class Truth(Protocol[AnyFrame]):
    """The ground truth of one recording. It must be picklable."""

    def pair(self, frames: Iterable[AnyFrame]) -> Iterator[tuple[AnyFrame, Any]]:
        """Yield every frame of the recording, with its labels or None."""


class Recording(ABC, Generic[AnyFrame]):
    """The frames of a bag or a data set. Iterate once, and enter in the ledger what each becomes.

    Until then it can be pickled, so that another process can read it.
    """

    name: str
    cameras: Sequence[CameraTopics]
    ledger: Ledger
    expected_frames: int
    """An estimate of the number of frames, for progress bars."""
    rate: float
    """The frames a second of the pacing queue."""
    queues = 1
    """See `FrameAssembler.queues`."""
    pacing_queue = 0
    """The queue that has the most frames. A video has one picture for each of them."""
    notes: Sequence[str] = ()
    """What was wrong with the files."""

    @abstractmethod
    def __iter__(self) -> Iterator[AnyFrame]: ...

    def queue_of(self, frame: AnyFrame) -> int:
        return 0

    def cameras_in(self, frame: AnyFrame) -> Iterable[int]:
        """Return the cameras whose images a frame holds."""
        return range(len(self.cameras))

    def decode_ahead(self, pairs: Iterable[tuple[AnyFrame, Any]]) -> Iterable[tuple[AnyFrame, Any]]:
        """Take frames with their labels, and decode what would hold a pipeline up."""
        return pairs

    def close(self) -> None:
        """Close the files of a copy that was unpickled."""


class BagRecording(Recording[AnyFrame]):
    """The frames that an assembler makes of recorded messages."""

    def __init__(self, source: Source, assembler: FrameAssembler[AnyFrame]) -> None:
        self.source = source
        self.assembler = assembler
        self.name = str(source)
        self.notes = tuple(source.notes)
        self.cameras = assembler.topics
        self.ledger = assembler.ledger
        self.queues = assembler.queues
        self.expected_frames = min(source.count(camera.image) for camera in self.cameras)
        self.rate = source.rate(self.cameras[0].image)

    def __iter__(self) -> Iterator[AnyFrame]:
        yield from read_frames(self.source, self.assembler)
        # Damage may show only in reading, and only the ledger returns from the reading process.
        for note in self.source.notes:
            if note not in self.notes:
                self.ledger.note("Messages lost", note)

    def queue_of(self, frame: AnyFrame) -> int:
        return self.assembler.queue_of(frame)

    def cameras_in(self, frame: AnyFrame) -> Iterable[int]:
        return self.assembler.images_in(frame).keys()

    def close(self) -> None:
        self.source.close()

    def parameters(self) -> dict[str, Any]:
        """Return the parameters that name its cameras to a node."""
        return {"image_topics": [camera.image for camera in self.cameras]}
