"""ROS conventions for the names of a camera's topics."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

COMPRESSED = "/compressed"
"""What image_transport adds to the name of a colour topic for its compressed form."""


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

    @property
    def rectified(self) -> bool:
        """Whether the topic's name says that its images are rectified, as image_rect does."""
        name = self.image.removesuffix(COMPRESSED).rpartition("/")[2]
        return any(word.startswith("rect") for word in name.split("_"))


def sibling_info_topic(image_topic: str) -> str:
    """Return the topic camera_info in the namespace of an image topic."""
    namespace, slash, _ = image_topic.removesuffix(COMPRESSED).rpartition("/")
    return f"{namespace}{slash}camera_info"


def is_compressed(image_topic: str) -> bool:
    """Tell from a topic's name whether it carries compressed colour or depth."""
    return image_topic.endswith(("compressed", "compressedDepth"))


def camera_names(image_topics: Sequence[str]) -> list[str]:
    """Name each camera by its topic's namespace, or by the topic if that is empty or shared."""
    paths = [topic.removesuffix(COMPRESSED).lstrip("~/") for topic in image_topics]
    namespaces = [path.rpartition("/")[0] for path in paths]
    names = []
    for path, namespace in zip(paths, namespaces, strict=True):
        if namespace and namespaces.count(namespace) == 1:
            names.append(namespace)
        else:
            names.append(path)
    return names
