"""Feeds a frame assembler from live camera and TF topics."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, Generic

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from tf2_msgs.msg import TFMessage

from bev_perception.errors import UnavailableError
from bev_perception.messages.kinds import ODOMETRY
from bev_perception.ros.message_types import message_class
from bev_perception.ros.subscription import (
    BEST_EFFORT,
    IMAGE_POLICIES,
    STATE_POLICIES,
    Policy,
    Subscription,
)
from bev_perception.sensors.assembly.assembler import AnyFrame, FrameAssembler
from bev_perception.sensors.decoding.packets import with_header
from bev_perception.sensors.stamps import stamp_ns
from bev_perception.sensors.topics import CameraTopics, Content, enclosing_namespaces, is_compressed
from bev_perception.sensors.transports import VIDEO_TRANSPORTS, colour_forms

_CAMERA_QUEUE_DEPTH = 5
_TF_QUEUE_DEPTH = 100
_REMEMBERED_ARRIVALS = 2048
_IDLE_SECONDS = 1
"""The time without any image after which no set waits any longer."""


class CameraSubscriptions(Generic[AnyFrame]):
    """A node's subscriptions to its cameras and to TF.

    Calibration and TF are taken from the start, since they may be sent only once. Images are
    taken only between `open_images` and `close_images`.
    """

    def __init__(
        self,
        node: Node,
        assembler: FrameAssembler[AnyFrame],
        on_frame: Callable[[AnyFrame, float], None],
        after_message: Callable[[], None],
    ) -> None:
        """`on_frame` gets each frame, and the monotonic time at which its first image arrived."""
        self._node = node
        self._assembler = assembler
        self._on_frame = on_frame
        self._after_message = after_message
        self.last_arrivals: dict[int, float] = {}
        """The monotonic time at which each camera's latest image arrived."""
        self._arrivals_by_stamp: dict[int, float] = {}
        self._transforms = self._subscribe_to_tf() if assembler.tree else []
        self._infos = self._subscribe_to_calibration()
        self._images: dict[int, Subscription] = {}
        self._fallbacks: dict[int, Subscription] = {}
        """The compressed topics of cameras whose raw topics have so far been silent."""
        self._decoded = node.create_guard_condition(self._after_input)
        """It wakes the executor when another thread has decoded a video's picture."""
        assembler.on_decoded = self._decoded.trigger

    def open_images(self) -> None:
        """Subscribe to each camera's images, and to the compressed copy of each raw topic."""
        for camera, topics in enumerate(self._assembler.topics):
            add = partial(self._add_image, camera)
            image_class = _expected_class(topics)
            self._images[camera] = self._subscribe(image_class, topics.image, add, IMAGE_POLICIES)
            if image_class is Image:
                compressed_topic = (
                    self._node.resolve_topic_name(topics.image) + topics.content.value
                )
                self._fallbacks[camera] = self._subscribe(
                    CompressedImage, compressed_topic, add, IMAGE_POLICIES
                )

    def close_images(self) -> None:
        """Stop taking images, but go on taking calibration and TF."""
        for subscription in [*self._images.values(), *self._fallbacks.values()]:
            subscription.close()
        self._images = {}
        self._fallbacks = {}

    def close(self) -> None:
        """Close every subscription."""
        self.close_images()
        for subscription in self._transforms + self._infos:
            subscription.close()
        self._assembler.clear("the node was closed")  # No decoder may trigger a destroyed guard.
        self._node.destroy_guard_condition(self._decoded)

    def tend(self) -> None:
        """Adapt to the publishers' QoS, and release sets that wait in vain. Call it each second."""
        for subscription in self._infos:
            subscription.adapt()
        for camera in list(self._fallbacks):
            self._fall_back_on_video(camera)
        for subscription in [*self._images.values(), *self._fallbacks.values()]:
            try:
                subscription.adapt()
            except UnavailableError as error:
                self._assembler.ledger.note(f"{subscription.topic} cannot be read", error)
        latest_arrival = max(self.last_arrivals.values(), default=0)
        if time.monotonic() - latest_arrival > _IDLE_SECONDS:
            # Sets wait for their poses by later images' stamps, and no later ones are coming.
            self._deliver_frames(last=True)

    def _fall_back_on_video(self, camera: int) -> None:
        """Listen to a camera's video, if that is the only form in which it is published."""
        topics = self._assembler.topics[camera]
        if topics.content != Content.COLOUR:
            return
        raw_topic = self._node.resolve_topic_name(topics.image)
        forms = colour_forms(raw_topic)
        best = next(filter(self._node.count_publishers, forms), raw_topic)
        if best not in (raw_topic, self._fallbacks[camera].topic):
            self._fallbacks[camera].close()
            add = partial(self._add_image, camera)
            self._fallbacks[camera] = self._subscribe(CompressedImage, best, add, IMAGE_POLICIES)

    def _subscribe_to_tf(self) -> list[Subscription]:
        add_moving = partial(self._assembler.add_transforms, static=False)
        add_static = partial(self._assembler.add_transforms, static=True)
        resolve = self._node.resolve_topic_name
        namespaces = enclosing_namespaces([resolve(each.image) for each in self._assembler.topics])
        subscriptions = []
        for name, add, policies in (
            ("tf", add_moving, (BEST_EFFORT,)),
            ("tf_static", add_static, STATE_POLICIES),
        ):
            # A remapping can lead two of these names to one topic.
            topics = {
                resolve(f"{namespace}/{name}"): f"{namespace}/{name}" for namespace in namespaces
            }
            for topic in topics.values():
                subscriptions.append(
                    self._subscribe(TFMessage, topic, add, policies, _TF_QUEUE_DEPTH)
                )
        if topic := self._assembler.odom_topic:
            odometry = message_class(ODOMETRY)
            add_odometry = self._assembler.add_odometry
            subscriptions.append(
                self._subscribe(odometry, topic, add_odometry, (BEST_EFFORT,), _TF_QUEUE_DEPTH)
            )
        return subscriptions

    def _subscribe_to_calibration(self) -> list[Subscription]:
        subscriptions = []
        for camera, topics in enumerate(self._assembler.topics):
            if topics.info:
                add = partial(self._assembler.add_info, camera)
                subscriptions.append(self._subscribe(CameraInfo, topics.info, add, STATE_POLICIES))
        return subscriptions

    def _subscribe(
        self,
        kind: type,
        topic: str,
        add: Callable[[Any], None],
        policies: tuple[Policy, ...],
        depth: int = _CAMERA_QUEUE_DEPTH,
    ) -> Subscription:
        """Pass each message of a topic to `add`, and then deliver any frame that it completes."""

        def receive(message: Any) -> None:
            add(message)
            self._after_input()

        return Subscription(self._node, kind, topic, receive, policies, depth)

    def _after_input(self) -> None:
        self._deliver_frames()
        self._after_message()

    def _add_image(self, camera: int, message: Any) -> None:
        if isinstance(message, Image) and camera in self._fallbacks:
            # Raw images come, so the publisher need not compress them for us.
            self._fallbacks.pop(camera).close()
        stamp = stamp_ns(with_header(message))
        self._note_arrival(camera, stamp)
        now_ns = self._node.get_clock().now().nanoseconds
        self._assembler.note_lead(camera, stamp - now_ns)
        self._assembler.add_image(camera, message)

    def _note_arrival(self, camera: int, stamp: int) -> None:
        now = time.monotonic()
        self.last_arrivals[camera] = now
        self._arrivals_by_stamp.setdefault(stamp, now)
        if len(self._arrivals_by_stamp) > _REMEMBERED_ARRIVALS:
            oldest_stamp = next(iter(self._arrivals_by_stamp))
            del self._arrivals_by_stamp[oldest_stamp]

    def _deliver_frames(self, *, last: bool = False) -> None:
        for frame in self._assembler.frames(last=last):
            arrival_time = self._arrivals_by_stamp.pop(frame.stamp_ns, time.monotonic())
            self._on_frame(frame, arrival_time)


def _expected_class(topics: CameraTopics) -> type:
    """Return the message class that a camera's content and the name of its topic suggest."""
    if topics.content == Content.CLOUD:
        return PointCloud2
    if is_compressed(topics.image) or topics.image.endswith(VIDEO_TRANSPORTS):
        return CompressedImage
    return Image
