"""Feeds a bag's messages to the same rig as the live node's."""

import logging
from collections.abc import Iterator
from functools import partial

from bev_perception.bags.cameras import find_cameras
from bev_perception.bags.source import Source
from bev_perception.errors import PerceptionError
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.rig import Rig
from bev_perception.sensors.settings import RigSettings

logger = logging.getLogger(__name__)
_ATTEMPTS = 3


class BagFrames:
    """Iterate once for the bag's frames, and enter what becomes of each in the rig's ledger."""

    def __init__(self, bag: Source, settings: RigSettings) -> None:
        self._bag = bag
        self.cameras = find_cameras(bag, settings)
        self.rig = Rig(self.cameras, settings)
        self.expected = min(bag.count(camera.image) for camera in self.cameras)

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
            rig.feeds[index].camera(0)
            handlers.setdefault(camera.info, []).append(partial(rig.add_info, index))
            handlers.setdefault(camera.image, []).append(partial(rig.add_image, index))

        for topic, message in bag.messages(handlers):
            for handle in handlers[topic]:
                handle(message)
            yield from rig.frames()
            if topic == self.cameras[0].image:
                self._refuse_misconfigured(_ATTEMPTS)
        yield from rig.finish()

    def report(self) -> list[str]:
        """Log and return what went wrong, or raise it if the rig did not work."""
        self.require_results()
        for problem in self._problems():
            logger.warning(problem)
        return self._problems()

    def require_results(self) -> None:
        self._refuse_misconfigured(0)
        if not self.rig.ledger.sets().published:
            raise PerceptionError("\n  ".join([f"{self._bag} gave no frame:", *self._problems()]))

    def _refuse_misconfigured(self, attempts: int) -> None:
        """Results without a camera that never worked would pass for those of the whole rig."""
        sets = self.rig.ledger.sets()
        for account in self.rig.ledger.cameras:
            if (
                account.misconfigured
                and not account.used
                and sets.received - sets.waiting >= attempts
            ):
                raise PerceptionError(f"{self._bag}: {account.fault}")

    def _problems(self) -> list[str]:
        return [f"{problem} ({count}x)" for problem, count in self.rig.ledger.snapshot()[1].items()]
