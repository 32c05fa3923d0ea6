"""Plays a bag's cameras and TF on simulated time, once a node listens.

Unlike `ros2 bag play`, it reads every bag that `replay` reads, keeps what was recorded once before
a start offset, and publishes no other topic, such as a velocity command.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field
from rclpy.duration import Duration
from rclpy.node import Node
from rosgraph_msgs.msg import Clock

from bev_perception.bags.reader import Bag
from bev_perception.messages.kinds import ODOMETRY, TF
from bev_perception.messages.sensors import tf
from bev_perception.messages.typestore import serialised
from bev_perception.recordings.cameras import find_cameras
from bev_perception.recordings.motion import transform_topics
from bev_perception.ros.message_types import message_class
from bev_perception.ros.parameters import Parameters
from bev_perception.ros.subscription import LATCHED, RELIABLE, Policy, qos
from bev_perception.sensors.settings import OptionalTopic, RigSettings, Topics
from bev_perception.sensors.stamps import SECOND
from bev_perception.validation import Record, validated

_TICK_SECONDS = 0.005
_SETTLE_SECONDS = 1.5
"""The pause before the first message, for others to find the node, and after the last."""


class PlayerSettings(Record):
    """The parameters of the player node."""

    bag: str = Field(description="The path of the bag to play.")
    rate: float = Field(
        default=1, gt=0, description="The speed of playing, as a multiple of the recorded speed."
    )
    start_offset: float = Field(
        default=0, ge=0, description="The seconds to skip at the start of the bag."
    )
    image_topics: Topics = Field(
        default=(),
        description="The image topics to play. By default, all the bag's cameras are played.",
    )
    odom_topic: OptionalTopic = Field(
        default="", description="The topic of the vehicle's odometry, if that is to be played."
    )
    info_topics: Topics = Field(
        default=(),
        description="The CameraInfo topic of each image topic. "
        "By default, it is the camera_info beside the image topic.",
    )


class PlayerNode(Node):
    """The node that plays a bag, and ends the process when the bag is over."""

    def __init__(self) -> None:
        self._bag: Bag | None = None
        super().__init__("player", automatically_declare_parameters_from_overrides=True)
        parameters = Parameters(self, PlayerSettings)
        parameters.freeze()
        settings = parameters.settings

        bag = Bag(Path(settings.bag), settings.start_offset)
        self._bag = bag
        named_topics = settings.model_dump(include={"image_topics", "info_topics"})
        cameras = find_cameras(bag, validated(RigSettings, named_topics, "parameters"))

        self._publisher_of: dict[str, Any] = {}
        """The publisher for each topic of the bag that is played."""
        if topic := settings.odom_topic:
            self._publisher_of[topic] = self._advertise(topic, ODOMETRY, RELIABLE)
        for camera in cameras:
            image_type = bag.kind(camera.image)
            self._publisher_of[camera.image] = self._advertise(camera.image, image_type, RELIABLE)
            info_type = bag.kind(camera.info)
            self._publisher_of[camera.info] = self._advertise(camera.info, info_type, LATCHED)
        self._image_publishers = [self._publisher_of[camera.image] for camera in cameras]
        self._clock_publisher = self.create_publisher(Clock, "/clock", 10)
        moving_tf = self._advertise("/tf", TF, RELIABLE)
        # Publishers are discovered in order: who acknowledges the last one has found them all.
        self._static_tf = self._advertise("/tf_static", TF, LATCHED)
        self._static_tf.publish(serialised(tf()))
        for topic, is_static in transform_topics(bag, cameras).items():
            self._publisher_of[topic] = self._static_tf if is_static else moving_tf

        self._playback = self._play(bag, settings.rate)
        self.create_timer(_TICK_SECONDS, self._tick)

    def destroy_node(self) -> None:
        """Close the bag along with the node."""
        if self._bag:
            self._bag.close()
        super().destroy_node()

    def _advertise(self, topic: str, message_type: str, policy: Policy) -> Any:
        depth = 100 if message_type == TF else 10
        return self.create_publisher(message_class(message_type), topic, qos(policy, depth))

    def _tick(self) -> None:
        try:
            next(self._playback)
        except StopIteration:
            raise SystemExit(0) from None

    def _play(self, bag: Bag, rate: float) -> Iterator[None]:
        """Play the whole bag, and yield to the executor whenever nothing is due."""
        yield from self._wait_for_listener()
        yield from _pause(_SETTLE_SECONDS)
        self.get_logger().info(f"Playing {bag}")
        yield from self._publish_messages(bag, rate)
        yield from _pause(_SETTLE_SECONDS)  # The last results are still to come.

    def _wait_for_listener(self) -> Iterator[None]:
        while not all(publisher.get_subscription_count() for publisher in self._image_publishers):
            yield
        while not self._static_tf.wait_for_all_acked(Duration()):
            yield

    def _publish_messages(self, bag: Bag, rate: float) -> Iterator[None]:
        """Publish each message when it is due, and at once if it precedes the start offset."""
        started_at = None
        static_transforms: dict[str, Any] = {}
        for recorded_ns, topic, message in bag.timed_messages(self._publisher_of):
            if topic.endswith("/tf_static"):
                # Each message repeats the earlier ones, for late listeners.
                for transform in message.transforms:
                    static_transforms[transform.child_frame_id] = transform
                message = tf(*static_transforms.values())
            if recorded_ns >= bag.start_ns:
                if started_at is None:
                    started_at = time.monotonic()
                yield from self._run_clock_until(recorded_ns, bag.start_ns, started_at, rate)
            self._publisher_of[topic].publish(serialised(message, bag.kind(topic)))

    def _run_clock_until(
        self, due_ns: int, start_ns: int, started_at: float, rate: float
    ) -> Iterator[None]:
        """Publish simulated time up to `due_ns`. It was `start_ns` at monotonic `started_at`."""
        while True:
            now_ns = start_ns + (time.monotonic() - started_at) * rate * SECOND
            if now_ns >= due_ns:
                break
            self._publish_time(int(now_ns))
            yield
        self._publish_time(due_ns)

    def _publish_time(self, stamp_ns: int) -> None:
        message = Clock()
        message.clock.sec, message.clock.nanosec = divmod(stamp_ns, SECOND)
        self._clock_publisher.publish(message)


def _pause(seconds: float) -> Iterator[None]:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield
