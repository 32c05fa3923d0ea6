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
from bev_perception.bags.source import transform_topics
from bev_perception.messages.kinds import TF
from bev_perception.messages.sensors import tf
from bev_perception.messages.typestore import serialised
from bev_perception.recordings.cameras import find_cameras
from bev_perception.ros.message_types import message_class
from bev_perception.ros.parameters import Parameters
from bev_perception.ros.subscription import LATCHED, RELIABLE, qos
from bev_perception.sensors.settings import RigSettings, Topics
from bev_perception.sensors.stamps import SECOND
from bev_perception.validation import Record, validated

_SETTLE_SECONDS = 1.5
"""For others to find the node before the first message, and for the results after the last."""


class PlayerSettings(Record):
    bag: str = Field(description="The bag to play.")
    rate: float = Field(default=1, gt=0, description="Of playing, relative to recording.")
    start_offset: float = Field(default=0, ge=0, description="Seconds to skip.")
    image_topics: Topics = Field(default=(), description="By default, those of all cameras.")
    info_topics: Topics = Field(default=(), description="By default, the camera_info beside each.")


class PlayerNode(Node):
    def __init__(self) -> None:
        self._bag: Bag | None = None
        super().__init__("player", automatically_declare_parameters_from_overrides=True)
        parameters = Parameters(self, PlayerSettings)
        parameters.freeze()
        settings = parameters.settings
        self._bag = bag = Bag(Path(settings.bag), settings.start_offset)
        rig = validated(
            RigSettings, settings.model_dump(include={"image_topics", "info_topics"}), "parameters"
        )
        cameras = find_cameras(bag, rig)
        self._outputs = {}
        for camera in cameras:
            self._outputs[camera.image] = self._advertise(camera.image, bag.kind(camera.image))
            self._outputs[camera.info] = self._advertise(
                camera.info, bag.kind(camera.info), LATCHED
            )
        self._images = [self._outputs[camera.image] for camera in cameras]
        self._clock_output = self.create_publisher(Clock, "/clock", 10)
        # Publishers are discovered in order: who acknowledges the last one has found them all.
        moving, self._static = (
            self._advertise("/tf", TF),
            self._advertise("/tf_static", TF, LATCHED),
        )
        self._static.publish(serialised(tf()))
        for topic, is_static in transform_topics(bag).items():
            self._outputs[topic] = self._static if is_static else moving
        steps = self._steps(bag, settings.rate)
        self.create_timer(0.005, lambda: self._advance(steps))

    def destroy_node(self) -> None:
        if self._bag:
            self._bag.close()
        super().destroy_node()

    def _advertise(self, topic: str, kind: str, policy: Any = RELIABLE) -> Any:
        return self.create_publisher(
            message_class(kind), topic, qos(policy, 100 if kind == TF else 10)
        )

    def _advance(self, steps: Iterator[bool]) -> None:
        if not next(steps, False):
            raise SystemExit(0)

    def _steps(self, bag: Bag, rate: float) -> Iterator[bool]:
        """Publishes what is due, and yields while it waits."""
        while not all(publisher.get_subscription_count() for publisher in self._images):
            yield True
        while not self._static.wait_for_all_acked(Duration()):
            yield True
        yield from _pause(_SETTLE_SECONDS)
        self.get_logger().info(f"Playing {bag}")
        start = None
        mounts: dict[str, Any] = {}
        for recorded, topic, message in bag.timed_messages(self._outputs):
            if topic.endswith("/tf_static"):  # Each message repeats the rest, for late listeners.
                mounts |= {each.child_frame_id: each for each in message.transforms}
                message = tf(*mounts.values())
            if recorded >= bag.start_ns:
                start = start or time.monotonic()
                while (now := bag.start_ns + (time.monotonic() - start) * rate * SECOND) < recorded:
                    self._tell_time(int(now))
                    yield True
                self._tell_time(recorded)
            self._outputs[topic].publish(serialised(message, bag.kind(topic)))
        yield from _pause(_SETTLE_SECONDS)

    def _tell_time(self, stamp_ns: int) -> None:
        clock = Clock()
        clock.clock.sec, clock.clock.nanosec = divmod(stamp_ns, SECOND)
        self._clock_output.publish(clock)


def _pause(seconds: float) -> Iterator[bool]:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield True
