"""Makes a frame of each single image, for models that need neither calibration nor TF."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bev_perception.errors import InputError
from bev_perception.sensors.assembly.assembler import FrameAssembler
from bev_perception.sensors.decoding.encodings import image_from_message
from bev_perception.sensors.image import Image
from bev_perception.sensors.stamps import stamp_ns
from bev_perception.sensors.sync.image_queue import Stamped
from bev_perception.sensors.sync.synchroniser import ImageSet
from bev_perception.sensors.topics import CameraTopics


class CameraImage(NamedTuple):
    """A frame that is one camera's image."""

    camera: int
    stamp_ns: int
    frame_id: str
    image: Image


class ImageAssembler(FrameAssembler[CameraImage]):
    """An assembler with a queue for each camera, so that none waits for another."""

    def __init__(self, topics: Sequence[CameraTopics]) -> None:
        super().__init__(topics, max_skew=0, live=False)
        self.queues = len(topics)

    def queue_of(self, frame: CameraImage) -> int:
        return frame.camera

    def images_in(self, frame: CameraImage) -> dict[int, Image]:
        return {frame.camera: frame.image}

    def _queue_image(self, camera: int, message: Any) -> None:
        self.ledger.receive_set()
        self._waiting.append({camera: Stamped(stamp_ns(message), message)})

    def _assemble(self, images: ImageSet, patient: bool) -> CameraImage:
        [(camera, (stamp, message))] = images.items()
        try:
            image = image_from_message(message, self.topics[camera].image)
        except InputError as error:
            self.ledger.drop_image(camera, error)
            raise InputError("its image was unusable") from None
        return CameraImage(camera, stamp, message.header.frame_id, image)
