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

from bev_perception.bags.source import IMAGES
from bev_perception.ros.message_types import message_class
from bev_perception.sensors.decoding.packets import with_header
from bev_perception.sensors.stamps import stamp_ns

Policy = tuple[Any, Any]
"""A reliability and a durability."""
BEST_EFFORT = ReliabilityPolicy.BEST_EFFORT, DurabilityPolicy.VOLATILE
RELIABLE = ReliabilityPolicy.RELIABLE, DurabilityPolicy.VOLATILE
LATCHED = ReliabilityPolicy.RELIABLE, DurabilityPolicy.TRANSIENT_LOCAL

IMAGE_POLICIES = BEST_EFFORT, RELIABLE
"""The policies for images and clouds, of which only new ones are wanted."""
STATE_POLICIES = BEST_EFFORT, RELIABLE, LATCHED
"""The policies for messages that may be sent only once, such as calibration and static TF."""

_IMAGE_CLASS_NAMES = {message_type.rpartition("/")[2] for message_type in IMAGES}


def qos(policy: Policy, depth: int = 100) -> QoSProfile:
    """Return the QoS profile of a policy, with a queue of `depth` messages."""
    reliability, durability = policy
    return QoSProfile(depth=depth, reliability=reliability, durability=durability)


class Subscription:
    """Listens to a topic through one rclpy subscription for each policy in use.

    It uses all its policies until `adapt` finds publishers.
    """

    def __init__(
        self,
        node: Node,
        expected_class: type,
        topic: str,
        receive: Callable[[Any], None],
        policies: tuple[Policy, ...],
        depth: int = 5,
    ) -> None:
        self._node = node
        self._message_class = expected_class
        self.topic = topic
        self._receive = receive
        self._policies = policies
        self._depth = depth
        self._open_subscriptions: dict[Policy, Any] = {}
        self._recent_images: deque[tuple[int, Policy]] = deque(maxlen=4 * depth)
        """The stamp of each recent image, and the policy that delivered it."""
        self._listen_with(set(policies))

    def adapt(self) -> None:
        """Keep only the policies that suit the topic's publishers, or all if it has none.

        It raises `UnavailableError` if they send video in a message that is not installed.
        """
        resolved_topic = self._node.resolve_topic_name(self.topic)
        publishers = self._node.get_publishers_info_by_topic(resolved_topic)
        if not publishers:
            self._listen_with(set(self._policies))
            return
        self._correct_image_class(publishers[0].topic_type)
        self._listen_with({self._best_policy(publisher.qos_profile) for publisher in publishers})

    def close(self) -> None:
        """Stop listening."""
        self._listen_with(set())

    def _correct_image_class(self, published_type: str) -> None:
        """Switch between raw images, compressed ones and video, which a name only suggests."""
        takes_images = self._message_class.__name__ in _IMAGE_CLASS_NAMES
        if not takes_images or published_type not in IMAGES:
            return
        published_class = message_class(published_type)
        if published_class is not self._message_class:
            self.close()
            self._message_class = published_class

    def _best_policy(self, offered: QoSProfile) -> Policy:
        """Return a publisher's own policy if that is allowed, or else one of its reliability."""
        policy = offered.reliability, offered.durability
        if policy in self._policies:
            return policy
        return RELIABLE if offered.reliability == ReliabilityPolicy.RELIABLE else BEST_EFFORT

    def _listen_with(self, policies: set[Policy]) -> None:
        """Open a subscription for each of these policies that lacks one, and close the others."""
        for policy in policies - self._open_subscriptions.keys():
            self._open_subscriptions[policy] = self._node.create_subscription(
                self._message_class,
                self.topic,
                partial(self._take, policy),
                qos(policy, self._depth),
                # That some of these policies do not match is expected, and needs no warning.
                event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
            )
        for policy in self._open_subscriptions.keys() - policies:
            self._node.destroy_subscription(self._open_subscriptions.pop(policy))

    def _take(self, policy: Policy, message: Any) -> None:
        if self._policies == IMAGE_POLICIES:  # Other messages do no harm if they repeat.
            stamp = stamp_ns(with_header(message))
            if self._came_by_another_policy(stamp, policy):
                return
            self._recent_images.append((stamp, policy))
        self._receive(message)

    def _came_by_another_policy(self, stamp: int, policy: Policy) -> bool:
        return any(
            recent_stamp == stamp and recent_policy != policy
            for recent_stamp, recent_policy in self._recent_images
        )
