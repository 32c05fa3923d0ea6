"""Feeds a bag's messages to the same rig as the live node's."""

from collections.abc import Iterator
from functools import partial

from bev_perception.bags.cameras import find_cameras
from bev_perception.bags.faults import refuse_misconfigured
from bev_perception.bags.source import Source, transform_topics
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.rig import Rig
from bev_perception.sensors.settings import RigSettings


class BagFrames:
    """Iterate once for the bag's frames, and enter what becomes of each in the rig's ledger."""

    def __init__(self, bag: Source, settings: RigSettings) -> None:
        self._bag = bag
        self.cameras = find_cameras(bag, settings)
        self.rig = Rig(self.cameras, settings)
        self.expected = min(bag.count(camera.image) for camera in self.cameras)

    def __iter__(self) -> Iterator[Frame]:
        bag, rig = self._bag, self.rig
        is_static = transform_topics(bag)
        handlers = {t: [partial(rig.add_transforms, static=is_static[t])] for t in is_static}
        # What is sent only once may have been recorded after the first images.
        for _, message in bag.messages([topic for topic in is_static if is_static[topic]]):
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
                refuse_misconfigured(bag, rig.ledger)
        yield from rig.finish()
