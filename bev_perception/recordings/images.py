"""The recording of cameras whose images are each a frame."""

from bev_perception.bags.source import IMAGES, Source
from bev_perception.errors import PerceptionError
from bev_perception.recordings.cameras import find_topic, first_message
from bev_perception.recordings.recording import BagRecording
from bev_perception.sensors.assembly.images import CameraImage, ImageAssembler
from bev_perception.sensors.decoding.encodings import is_depth
from bev_perception.sensors.settings import MAX_CAMERAS, ImageSettings
from bev_perception.sensors.topics import COMPRESSED, CameraTopics


class ImageRecording(BagRecording[CameraImage]):
    """Every image of every camera, in the order of recording."""

    def __init__(self, source: Source, settings: ImageSettings) -> None:
        topics = _image_topics(source, settings)
        super().__init__(source, ImageAssembler([CameraTopics(topic, "") for topic in topics]))
        counts = [source.count(topic) for topic in topics]
        self.expected_frames = sum(counts)
        # Of equals the last paces, since the others' images have then been drawn.
        self.pacing_queue = max(reversed(range(len(topics))), key=counts.__getitem__)
        self.rate = source.rate(topics[self.pacing_queue])


def _image_topics(source: Source, settings: ImageSettings) -> list[str]:
    """Return the named topics, or else all but depth and the compressed copies of raw ones."""
    images = source.topics_of_type(*IMAGES)
    if settings.image_topics:
        return [
            find_topic(source, images, name, name + COMPRESSED) for name in settings.image_topics
        ]
    copies = {topic + COMPRESSED for topic in images}
    originals = [topic for topic in images if topic not in copies]
    topics = [topic for topic in originals if not is_depth(first_message(source, topic))]
    if not 0 < len(topics) <= MAX_CAMERAS:
        raise PerceptionError(
            f"{source} has {len(topics)} image topics, and 1 to {MAX_CAMERAS} can be used. "
            f"Its topics are: {', '.join(source.topics)}"
        )
    return topics
