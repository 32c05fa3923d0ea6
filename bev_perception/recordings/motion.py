"""Finds the recorded topics that place one robot: its TF, and its odometry if TF lacks that."""

import logging
from collections.abc import Sequence
from itertools import islice

from bev_perception.bags.source import Source
from bev_perception.errors import PerceptionError
from bev_perception.messages.kinds import ODOMETRY, TF
from bev_perception.recordings.cameras import first_message
from bev_perception.sensors.topics import CameraTopics, enclosing_namespaces

logger = logging.getLogger(__name__)
_SEARCHED_MESSAGES = 2000
"""How many TF messages are searched for the frame that an odometry topic moves."""


def transform_topics(source: Source, cameras: Sequence[CameraTopics]) -> dict[str, bool]:
    """Return the TF topics of the robot that has these cameras, each with whether it is static."""
    recorded = [
        topic for topic in source.topics_of_type(TF) if topic.endswith(("/tf", "/tf_static"))
    ]
    own = _within_reach(recorded, cameras)
    others = [topic for topic in recorded if topic not in own]
    if not any(map(_namespace, own)):
        # The cameras' names show no robot, so a lone namespace may supply what is missing.
        missing = [topic for topic in others if "/" + topic.rpartition("/")[2] not in own]
        namespaces = sorted(set(map(_namespace, missing)))
        if len(namespaces) == 1:
            own += missing
        elif namespaces and not own:
            raise PerceptionError(
                f"{source} has TF under {' and '.join(namespaces)}, and the cameras are under "
                "none of them: name one robot's cameras in image_topics, or record only its TF"
            )
    return {topic: topic.endswith("/tf_static") for topic in own}


def find_odometry_topic(source: Source, cameras: Sequence[CameraTopics]) -> str:
    """Return the robot's only Odometry topic that says what TF does not, or else an empty name."""
    recorded = source.topics_of_type(ODOMETRY)
    if not recorded:
        return ""
    placed = set()
    for _, message in islice(
        source.messages(transform_topics(source, cameras)), _SEARCHED_MESSAGES
    ):
        placed |= {transform.child_frame_id.lstrip("/") for transform in message.transforms}
    robot = enclosing_namespaces([camera.image for camera in cameras])[1:2]
    under_robot = [topic for topic in recorded if robot and topic.startswith(robot[0] + "/")]
    candidates = under_robot or _within_reach(recorded, cameras) or recorded
    choices = [
        topic
        for topic in candidates
        if first_message(source, topic).child_frame_id.lstrip("/") not in placed
    ]
    if len(choices) > 1:
        logger.warning("Using none of %s: set odom_topic to one", ", ".join(choices))
    return choices[0] if len(choices) == 1 else ""


def _within_reach(topics: Sequence[str], cameras: Sequence[CameraTopics]) -> list[str]:
    """Return the topics whose namespace holds every camera."""
    namespaces = enclosing_namespaces([camera.image for camera in cameras])
    return [topic for topic in topics if _namespace(topic) in namespaces]


def _namespace(topic: str) -> str:
    return topic.rpartition("/")[0]
