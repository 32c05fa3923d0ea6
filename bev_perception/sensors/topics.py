"""ROS conventions for the names of a camera's topics."""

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
