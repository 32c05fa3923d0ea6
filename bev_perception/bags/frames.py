"""Feeds a bag's messages to the same rig as the live node's."""

import logging
from collections.abc import Iterator
from functools import partial

from bev_perception.bags.cameras import find_cameras
from bev_perception.bags.reader import Bag
from bev_perception.errors import PerceptionError
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.rig import Rig
from bev_perception.sensors.settings import RigSettings

logger = logging.getLogger(__name__)


class BagFrames:
    """Iterate once for the bag's frames."""

    def __init__(self, bag: Bag, settings: RigSettings) -> None:
        self._bag = bag
        self.cameras = find_cameras(bag, settings)
        self.rig = Rig(self.cameras, settings)
        self.expected = min(bag.topics[camera.image].msgcount for camera in self.cameras)

    def __iter__(self) -> Iterator[Frame]:
        bag, rig = self._bag, self.rig
        handlers = {
            topic: [partial(rig.add_transforms, static=topic.endswith("/tf_static"))]
            for topic in bag.topics_of_type("tf2_msgs/msg/TFMessage")
            if topic.endswith(("/tf", "/tf_static"))
        }
        # What is sent only once may have been recorded after the first images.
        for _, message in bag.messages([t for t in handlers if t.endswith("/tf_static")]):
            rig.add_transforms(message, static=True)
        for index, camera in enumerate(self.cameras):
            rig.add_info(index, next(bag.messages([camera.info]))[1])
            rig.camera(index)
            handlers.setdefault(camera.info, []).append(partial(rig.add_info, index))
            handlers.setdefault(camera.image, []).append(partial(rig.add_image, index))

        for topic, message in bag.messages(handlers):
            for handle in handlers[topic]:
                handle(message)
            yield from rig.frames()
        yield from rig.finish()

    def report(self, frames_used: int) -> None:
        """Log what went wrong, or raise it if nothing at all was usable."""
        problems = [f"{problem} ({count}x)" for problem, count in self.rig.problems().items()]
        if not frames_used:
            raise PerceptionError("\n  ".join([f"{self._bag.path} gave no frame:", *problems]))
        for problem in problems:
            logger.warning(problem)
