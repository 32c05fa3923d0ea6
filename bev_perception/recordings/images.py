"""The recording of cameras whose images are each a frame."""

from bev_perception.bags.source import IMAGES, Source
from bev_perception.errors import PerceptionError
from bev_perception.recordings.cameras import find_colour_topic, first_message
from bev_perception.recordings.recording import BagRecording
from bev_perception.recordings.streams import one_stream_a_camera
from bev_perception.sensors.assembly.images import CameraImage, ImageAssembler
from bev_perception.sensors.settings import MAX_CAMERAS, ImageSettings
from bev_perception.sensors.topics import CameraTopics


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
    """Return the named topics, or else one topic of each camera."""
    if settings.image_topics:
        return [find_colour_topic(source, name) for name in settings.image_topics]
    images = source.topics_of_type(*IMAGES)
    first_messages = {CameraTopics(image, ""): first_message(source, image) for image in images}
    topics = [camera.image for camera in one_stream_a_camera(first_messages)]
    if not 0 < len(topics) <= MAX_CAMERAS:
        raise PerceptionError(
            f"{source} has {len(topics)} image topics, and 1 to {MAX_CAMERAS} can be used. "
            f"Its topics are: {', '.join(source.topics)}"
        )
    return topics
