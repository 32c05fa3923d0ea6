"""A subscription that takes on the QoS of its topic's publishers.

Best effort alone would match them all, but it loses large images that a reliable publisher would
send again, and misses what was latched.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks
from sensor_msgs.msg import CompressedImage, Image

from bev_perception.sensors.stamps import stamp_ns

BEST_EFFORT = ReliabilityPolicy.BEST_EFFORT, DurabilityPolicy.VOLATILE
RELIABLE = ReliabilityPolicy.RELIABLE, DurabilityPolicy.VOLATILE
LATCHED = ReliabilityPolicy.RELIABLE, DurabilityPolicy.TRANSIENT_LOCAL
Policy = tuple[Any, Any]
STREAM = BEST_EFFORT, RELIABLE
STATE = BEST_EFFORT, RELIABLE, LATCHED
_IMAGE_KINDS = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}


def qos(policy: Policy, depth: int = 100) -> QoSProfile:
    return QoSProfile(depth=depth, reliability=policy[0], durability=policy[1])


class Subscription:
    """It listens with all its policies until `adapt` finds publishers."""

    def __init__(
        self,
        node: Node,
        kind: type,
        topic: str,
        receive: Callable[[Any], None],
        policies: tuple[Policy, ...],
        depth: int = 5,
    ) -> None:
        self._node, self._kind, self._topic, self._receive = node, kind, topic, receive
        self._policies, self._depth = policies, depth
        self._open: dict[Policy, Any] = {}
        self._recent: deque[tuple[int, Policy]] = deque(maxlen=4 * depth)
        self._keep(set(policies))

    def adapt(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(
            self._node.resolve_topic_name(self._topic)
        )
        # A topic's name only suggests whether its images are compressed.
        kind = _IMAGE_KINDS.get(publishers[0].topic_type) if publishers else None
        if kind and kind is not self._kind and self._kind in _IMAGE_KINDS.values():
            self.close()
            self._kind = kind
        wanted = {self._strongest(publisher.qos_profile) for publisher in publishers}
        self._keep(wanted or set(self._policies))

    def close(self) -> None:
        self._keep(set())

    def _strongest(self, offered: QoSProfile) -> Policy:
        policy = offered.reliability, offered.durability
        if policy in self._policies:
            return policy
        return RELIABLE if offered.reliability == ReliabilityPolicy.RELIABLE else BEST_EFFORT

    def _keep(self, policies: set[Policy]) -> None:
        for policy in policies - self._open.keys():
            self._open[policy] = self._node.create_subscription(
                self._kind,
                self._topic,
                partial(self._take, policy),
                qos(policy, self._depth),
                # That some of these policies do not match is expected, and needs no warning.
                event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
            )
        for policy in self._open.keys() - policies:
            self._node.destroy_subscription(self._open.pop(policy))

    def _take(self, policy: Policy, message: Any) -> None:
        if self._policies == STREAM:  # Other messages do no harm if they repeat.
            stamp = stamp_ns(message)
            if any(old == stamp and other != policy for old, other in self._recent):
                return  # Two policies have both delivered it.
            self._recent.append((stamp, policy))
        self._receive(message)
