"""ROS conventions for the names of a camera's topics."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from posixpath import commonpath, dirname

from bev_perception.sensors.transports import without_transport

COMPRESSED = "/compressed"
"""What image_transport adds to the name of a colour topic for its compressed form."""
_RECTIFIED_WORDS = frozenset({"rect", "rectified", "undist", "undistorted"})
_RAW_WORDS = frozenset({"raw", "distorted", "unrect", "unrectified"})
_NEGATIONS = frozenset({"no", "non", "not", "un", "pre", "before"})
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
"""A word of a name in snake case or in camel case."""


class Content(Enum):
    """What a topic carries. Each value is what image_transport adds for the compressed form."""

    COLOUR = COMPRESSED
    DEPTH = "/compressedDepth"
    CLOUD = ""


@dataclass(frozen=True)
class CameraTopics:
    """The topics of one camera."""

    image: str
    """The topic of its images or clouds."""
    info: str
    """The topic of its CameraInfo, which is empty if it needs none."""
    content: Content = Content.COLOUR
    stated_rectified: bool | None = None
    """Whether the user says that its images are rectified, or None to go by the topic's name."""

    @property
    def rectified(self) -> bool:
        """Whether its images are rectified, as the user says or else as the topic's name does."""
        if self.stated_rectified is None:
            return _is_named_rectified(self.image)
        return self.stated_rectified


def _is_named_rectified(image_topic: str) -> bool:
    """Tell whether a topic is named like image_rect or rect/image, in any transport.

    The last part of the name that says either decides. The namespace of the camera, such as
    rect_cam in /rect_cam/image, says nothing unless it is just that word.
    """
    parts = without_transport(image_topic).split("/")
    image_parts = (index for index, part in enumerate(parts) if "image" in part.lower())
    image_index = max(image_parts, default=len(parts) - 1)
    for index, part in reversed(list(enumerate(parts))):
        words = {word.lower() for word in _WORD.findall(part)}
        if index < image_index and len(words) > 1:
            continue
        if words & _RECTIFIED_WORDS:
            return not words & _NEGATIONS
        if words & _RAW_WORDS:
            return False
    return False


def sibling_info_topic(image_topic: str) -> str:
    """Return the topic camera_info in the namespace of an image topic."""
    namespace, slash, _ = without_transport(image_topic).rpartition("/")
    return f"{namespace}{slash}camera_info"


def is_compressed(image_topic: str) -> bool:
    """Tell from a topic's name whether it carries compressed colour or depth."""
    return image_topic.endswith(("compressed", "compressedDepth"))


def camera_names(image_topics: Sequence[str]) -> list[str]:
    """Name each camera by its topic's namespace, or by the topic if that is empty or shared."""
    paths = [without_transport(topic).lstrip("~/") for topic in image_topics]
    namespaces = [path.rpartition("/")[0] for path in paths]
    names = []
    for path, namespace in zip(paths, namespaces, strict=True):
        if namespace and namespaces.count(namespace) == 1:
            names.append(namespace)
        else:
            names.append(path)
    return names


def enclosing_namespaces(topics: Sequence[str]) -> list[str]:
    """Return the namespaces that hold all these absolute topics, from the root's empty one on."""
    shared = commonpath([dirname(topic) for topic in topics]).rstrip("/").split("/")
    return ["/".join(shared[: depth + 1]) for depth in range(len(shared))]
