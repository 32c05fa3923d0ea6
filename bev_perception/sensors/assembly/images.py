"""The streams of cameras that need neither partners, calibration nor TF. Each image is a set."""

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
    camera: int
    stamp_ns: int
    frame_id: str
    image: Image


class ImageAssembler(FrameAssembler[CameraImage]):
    def __init__(self, topics: Sequence[str]) -> None:
        super().__init__([CameraTopics(topic, "") for topic in topics], 0, live=False)

    def add_image(self, camera: int, message: Any) -> None:
        self.ledger.cameras[camera].received += 1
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
