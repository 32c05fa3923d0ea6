"""Feeds assembler from live camera and TF topics."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, Generic

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from tf2_msgs.msg import TFMessage

from bev_perception.ros.subscription import BEST_EFFORT, STATE, STREAM, Policy, Subscription
from bev_perception.sensors.assembly.assembler import AnyFrame, FrameAssembler
from bev_perception.sensors.stamps import stamp_ns
from bev_perception.sensors.topics import Content, is_compressed

_REMEMBERED_ARRIVALS = 2048


class CameraSubscriptions(Generic[AnyFrame]):
    """Calibration and TF are taken from the start, since they may be sent only once."""

    def __init__(
        self,
        node: Node,
        assembler: FrameAssembler[AnyFrame],
        on_frame: Callable[[AnyFrame, float], None],
        after_message: Callable[[], None],
    ) -> None:
        """`on_frame` also gets the monotonic time at which the frame's first image arrived."""
        self._node, self._assembler, self._on_frame = node, assembler, on_frame
        self._after_message = after_message
        self.last_arrivals: dict[int, float] = {}
        """By camera."""
        self._arrivals: dict[int, float] = {}
        add_moving, add_static = (
            partial(assembler.add_transforms, static=s) for s in (False, True)
        )
        self._transforms = (
            [
                self._subscribe(TFMessage, "/tf", add_moving, (BEST_EFFORT,), depth=100),
                self._subscribe(TFMessage, "/tf_static", add_static, STATE, depth=100),
            ]
            if assembler.tree
            else []
        )
        self._infos = [
            self._subscribe(CameraInfo, topics.info, partial(assembler.add_info, camera), STATE)
            for camera, topics in enumerate(assembler.topics)
            if topics.info
        ]
        self._images: dict[int, Subscription] = {}
        self._fallbacks: dict[int, Subscription] = {}

    def open_images(self) -> None:
        for camera, topics in enumerate(self._assembler.topics):
            add = partial(self._add_image, camera)
            kind = CompressedImage if is_compressed(topics.image) else Image
            kind = PointCloud2 if topics.content == Content.CLOUD else kind
            self._images[camera] = self._subscribe(kind, topics.image, add, STREAM)
            if kind is Image:
                fallback = self._node.resolve_topic_name(topics.image) + topics.content.value
                self._fallbacks[camera] = self._subscribe(CompressedImage, fallback, add, STREAM)

    def close_images(self) -> None:
        for subscription in [*self._images.values(), *self._fallbacks.values()]:
            subscription.close()
        self._images, self._fallbacks = {}, {}

    def close(self) -> None:
        self.close_images()
        for subscription in self._transforms + self._infos:
            subscription.close()

    def tend(self) -> None:
        """Call this each second."""
        for subscription in [*self._infos, *self._images.values(), *self._fallbacks.values()]:
            subscription.adapt()
        # Sets wait for their poses by later images' stamps, and here no later ones are coming.
        if time.monotonic() - max(self.last_arrivals.values(), default=0) > 1:
            self._deliver(last=True)

    def _add_image(self, camera: int, message: Any) -> None:
        # When raw images come, the publisher need not compress them for us.
        if isinstance(message, Image) and (unneeded := self._fallbacks.pop(camera, None)):
            unneeded.close()
        now = self.last_arrivals[camera] = time.monotonic()
        self._arrivals.setdefault(stamp_ns(message), now)
        if len(self._arrivals) > _REMEMBERED_ARRIVALS:
            del self._arrivals[next(iter(self._arrivals))]
        self._assembler.add_image(camera, message)

    def _deliver(self, *, last: bool = False) -> None:
        for frame in self._assembler.frames(last=last):
            self._on_frame(frame, self._arrivals.pop(frame.stamp_ns, time.monotonic()))

    def _subscribe(
        self,
        kind: type,
        topic: str,
        add: Callable[[Any], None],
        policies: tuple[Policy, ...],
        depth: int = 5,
    ) -> Subscription:
        def receive(message: Any) -> None:
            add(message)
            self._deliver()
            self._after_message()

        return Subscription(self._node, kind, topic, receive, policies, depth)
