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
    frame: Frame
    views: dict[int, NetworkView]
    network: Network
    uploaded: Uploaded | None
    """None if a head start has seen to the images."""


class Detector:
    """Give it the frames of one rig in order, from one thread at a time."""

    @classmethod
    def load(
        cls, model: Path | str, cameras: int, engine: str = "auto", *, head_start: bool = False
    ) -> "Detector":
        """`head_start` builds what `begin` needs."""
        folder = ModelFolder(model)
        read_config(folder)  # Its faults are no engine's.
        return with_engine(EngineName(engine), lambda e: cls(folder, e, cameras, head_start))

    def __init__(self, model: ModelFolder, engine: Engine, cameras: int, head_start: bool) -> None:
        self.config, self.engine, self.cameras = (config := read_config(model)), engine, cameras
        self.allow_untrained_rig = False
        """Whether to read cameras that are outside the range which the model serves."""
        self.history = History(config.past_frames, config.frame_interval)
        self._framing = Framing(config, cameras)
        self._build = partial(Network, model, config, engine, self.history.capacity, head_start)
        self.network = self._launched = self._build(cameras)

    def make_room(self, views: int) -> None:
        """Build the network again if wide cameras give more views than it has places for."""
        if views > self.network.places:
            logger.info("Wide cameras make it %d views: building for that many", views)
            self.network = self._build(views)

    def detect(self, frame: Frame, score_threshold: float = SCORE_THRESHOLD) -> Detections:
        """In the frame's base, which must be on the ground."""
        return self.launch(self.prepare(frame), score_threshold)()

    def begin(self, frame: Frame) -> None:
        """Start on the views that have come of a frame. `detect` redoes any that then differs."""
        if head_start := self.network.head_start:
            views = self._views(frame)
            if self._framing.places <= self.network.places:
                head_start.begin(views)

    def prepare(self, frame: Frame, upload_buffer: int = 0) -> Inputs:
        """Decode and upload. With a bank other than 0, another frame may be running meanwhile."""
        views = self._views(frame)
        self.make_room(self._framing.places)
        network = self.network
        if network.head_start and network.head_start.finish(views):
            return Inputs(frame, views, network, None)
        return Inputs(frame, views, network, network.images.upload(views, upload_buffer))

    def launch(self, inputs: Inputs, score_threshold: float) -> Callable[[], Detections]:
        """Returns what waits for the boxes. Call that before the next launch."""
        frame, views, network, uploaded = inputs
        if self.engine.gpu:
            self.engine.gpu.activate()
        if uploaded:
            network.images.launch(uploaded)
        if network is not self._launched:  # The past frames are in the other one's memory.
            self._launched = network
            self.history.clear()
        choice = self.history.advance(
            frame.stamp_ns, frame.odom_from_base, frame.odometry_since_ns, frozenset(frame.present)
        )
        network.launch_from_above(views, choice, frame.odom_from_base, score_threshold)
        return partial(self._collect, frame, network, choice)

    def _collect(self, frame: Frame, network: Network, choice: Choice) -> Detections:
        boxes, classes = network.boxes(), list(self.config.classes)
        boxes["velocity"] *= choice.speed_factor
        velocity_known = choice.shows_motion or not self.config.past_frames
        return Detections(frame.stamp_ns, frame.frame_id, classes, boxes, velocity_known)

    def _views(self, frame: Frame) -> dict[int, NetworkView]:
        if len(frame.views) != self.cameras or not frame.present:
            raise InputError(f"{len(frame.present)} images given to a detector of {self.cameras}")
        return self._framing.views(frame.present, allow_untrained_rig=self.allow_untrained_rig)
