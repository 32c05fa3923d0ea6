"""A loaded model, and the steps in which the node and replay both run it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, repeat
from typing import Any, Generic, TypeVar

from bev_perception.engines.engine import Engine
from bev_perception.engines.settings import ModelSettings
from bev_perception.results.outputs import AnyResult
from bev_perception.sensors.assembly.assembler import AnyFrame
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.topics import CameraTopics

AnySettings = TypeVar("AnySettings", bound=ModelSettings)


class Work(Generic[AnyResult]):
    """The work on frames that have been prepared. Call each step once, in this order.

    This class itself does nothing, and so stands for frames that could not be used.
    """

    def launch(self) -> None:
        """Run the networks, or only start them if the pipeline `launches_at_once`."""

    def wait(self) -> None:
        """Wait for the networks and copy their outputs out, so that the next work may launch."""

    def finish(self) -> list[AnyResult]:
        """Do the host's part, such as tracking, and enter each frame in the ledger."""
        return []

    def run(self) -> list[AnyResult]:
        """Take the three steps in a row."""
        self.launch()
        self.wait()
        return self.finish()


class Pipeline(ABC, Generic[AnySettings, AnyFrame, AnyResult]):
    """A loaded model with whatever it remembers from frame to frame. Call `start` first."""

    engine: Engine
    launches_at_once = False
    """Whether `Work.launch` returns while the GPU still runs. Otherwise replay uses threads."""
    takes_previews = False
    """Whether the node should call `preview`."""

    def start(self, cameras: Sequence[CameraTopics], ledger: Ledger) -> None:
        """Forget earlier frames, and account for those of these cameras in this ledger."""
        self.cameras = cameras
        self.ledger = ledger

    @abstractmethod
    def prepare(self, frames: Sequence[AnyFrame], settings: AnySettings) -> Work[AnyResult]:
        """Decode and upload at most one frame of each queue.

        In replay, the previous work may be running meanwhile. An unusable image raises no error:
        it is entered in the ledger, and its frame may then have no result.
        """

    def preview(self, incomplete: AnyFrame) -> None:
        """Make a head start on a frame of which only some images have come."""

    def build_for(self, image_size: tuple[int, int]) -> None:
        """Build ahead of time whatever depends on the width and height of the images."""

    def health(self) -> Mapping[str, object]:
        """Return values to show in the node's diagnostics."""
        return {}


AnyPipeline = Pipeline[Any, Any, Any]


def upload_buffers(*, live: bool) -> Iterator[int]:
    """Return the upload buffer to use for each call of `Pipeline.prepare`.

    Replay fills one buffer while the networks read the other. The node never overlaps frames, so
    it takes buffer 0, which is filled on the networks' own stream.
    """
    return repeat(0) if live else cycle((1, 2))
