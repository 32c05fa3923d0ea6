"""BEVDet4D, from a frame of images to boxes."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bev_perception.bevdet.config import read_config
from bev_perception.bevdet.history import Choice, History
from bev_perception.bevdet.image_stage import Uploaded
from bev_perception.bevdet.network import Network
from bev_perception.bevdet.settings import SCORE_THRESHOLD
from bev_perception.bevdet.views.framing import Framing, NetworkView
from bev_perception.engines.engine import Engine, EngineName, with_engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import InputError
from bev_perception.results.boxes.detections import Detections
from bev_perception.sensors.frame import Frame

logger = logging.getLogger(__name__)


class Inputs(NamedTuple):
    """A frame that `Detector.prepare` has made ready to launch."""

    frame: Frame
    views: dict[int, NetworkView]
    """The frame's views, by their place in the batch."""
    network: Network
    """The network that the frame was prepared for."""
    uploaded: Uploaded | None
    """The uploaded images, or None if a head start has run the image stage on them."""


class Detector:
    """A loaded model that detects 3D boxes, with the history of the frames that it has seen.

    Give it the frames of one rig in order, from one thread at a time. `detect` does all the work
    on a frame. `prepare` and `launch` do the same in steps, so that frames can overlap.
    """

    @classmethod
    def load(
        cls, model: Path | str, cameras: int, engine: str = "auto", *, head_start: bool = False
    ) -> "Detector":
        """Load a model folder for a rig of that many cameras. `begin` needs `head_start`."""
        folder = ModelFolder(model)
        read_config(folder)  # A bad configuration must not be taken for the fault of an engine.
        return with_engine(
            EngineName(engine), lambda candidate: cls(folder, candidate, cameras, head_start)
        )

    def __init__(self, model: ModelFolder, engine: Engine, cameras: int, head_start: bool) -> None:
        config = read_config(model)
        self.config = config
        self.engine = engine
        self.cameras = cameras
        self.allow_untrained_rig = False
        """Whether to read cameras that are outside the range which the model serves."""
        self.history = History(config.past_frames, config.frame_interval)
        self._framing = Framing(config, cameras)
        self._build_network = partial(
            Network, model, config, engine, self.history.capacity, head_start
        )
        self.network = self._build_network(cameras)
        self._last_launched = self.network

    def make_room(self, views: int) -> None:
        """Build the network again if wide cameras give more views than it has places for."""
        if views > self.network.places:
            logger.info("Wide cameras make it %d views: building for that many", views)
            self.network = self._build_network(views)

    def detect(self, frame: Frame, score_threshold: float = SCORE_THRESHOLD) -> Detections:
        """Detect the boxes of a frame, in its base frame, which must be on the ground."""
        inputs = self.prepare(frame)
        collect = self.launch(inputs, score_threshold)
        return collect()

    def begin(self, frame: Frame) -> None:
        """Start on those views of a frame that have come. `detect` redoes any that then differs."""
        head_start = self.network.head_start
        if head_start is None:
            return
        views = self._views(frame)
        if self._framing.places <= self.network.places:
            head_start.begin(views)

    def prepare(self, frame: Frame, upload_buffer: int = 0) -> Inputs:
        """Decode and upload a frame's images.

        With an upload buffer other than 0, another frame may be running meanwhile.
        """
        views = self._views(frame)
        self.make_room(self._framing.places)
        network = self.network
        if network.head_start and network.head_start.finish(views):
            return Inputs(frame, views, network, uploaded=None)
        uploaded = network.images.upload(views, upload_buffer)
        return Inputs(frame, views, network, uploaded)

    def launch(self, inputs: Inputs, score_threshold: float) -> Callable[[], Detections]:
        """Start the network on a prepared frame, and return a function that waits for its boxes.

        Call that function before the next launch.
        """
        frame, views, network, uploaded = inputs
        if self.engine.gpu:
            self.engine.gpu.activate()
        if uploaded:
            network.images.launch(uploaded)
        if network is not self._last_launched:  # The past frames are in the other one's memory.
            self._last_launched = network
            self.history.clear()
        choice = self.history.advance(
            frame.stamp_ns, frame.odom_from_base, frame.odometry_since_ns, frozenset(frame.present)
        )
        network.launch_bev(views, choice, frame.odom_from_base, score_threshold)
        return partial(self._collect, frame, network, choice)

    def _collect(self, frame: Frame, network: Network, choice: Choice) -> Detections:
        """Wait for a launched frame's boxes, and correct their velocities."""
        boxes = network.boxes()
        boxes["velocity"] *= choice.speed_factor
        classes = list(self.config.classes)
        # A single-frame model guesses velocities from appearance, so it needs no history.
        velocity_known = choice.shows_motion or not self.config.past_frames
        return Detections(frame.stamp_ns, frame.frame_id, classes, boxes, velocity_known)

    def _views(self, frame: Frame) -> dict[int, NetworkView]:
        if len(frame.views) != self.cameras or not frame.present:
            raise InputError(f"{len(frame.present)} images given to a detector of {self.cameras}")
        return self._framing.views(frame.present, allow_untrained_rig=self.allow_untrained_rig)
