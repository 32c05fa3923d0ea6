"""ROS conventions for the names of a camera's topics."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

COMPRESSED = "/compressed"


class Content(Enum):
    """With what image_transport adds to the name of the compressed topic."""

    COLOUR = COMPRESSED
    DEPTH = "/compressedDepth"
    CLOUD = ""


@dataclass(frozen=True)
class CameraTopics:
    image: str
    info: str
    """Empty if it needs none."""
    content: Content = Content.COLOUR

    @property
    def rectified(self) -> bool:
        name = self.image.removesuffix(COMPRESSED).rpartition("/")[2]
        return any(word.startswith("rect") for word in name.split("_"))


def sibling_info_topic(image_topic: str) -> str:
    namespace, slash, _ = image_topic.removesuffix(COMPRESSED).rpartition("/")
    return f"{namespace}{slash}camera_info"


def is_compressed(image_topic: str) -> bool:
    return image_topic.endswith(("compressed", "compressedDepth"))


def camera_names(image_topics: Sequence[str]) -> list[str]:
    """Each topic's namespace, or all of it if that is empty or another's too."""
    paths = [topic.removesuffix(COMPRESSED).lstrip("~/") for topic in image_topics]
    spaces = [path.rpartition("/")[0] for path in paths]
    return [s if s and spaces.count(s) == 1 else p for s, p in zip(spaces, paths, strict=True)]
