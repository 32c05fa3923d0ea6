"""Makes RGB-D frames of clouds, or of colour and depth images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bev_perception.errors import ImageError, InputError, SetupError, blamed_on
from bev_perception.sensors.assembly.assembler import FrameAssembler
from bev_perception.sensors.cameras.camera_feed import UncalibratedError
from bev_perception.sensors.decoding.cloud import cloud_from_message
from bev_perception.sensors.decoding.cloud_camera import CloudCamera
from bev_perception.sensors.depth import Depth, depth_from_message
from bev_perception.sensors.image import Image
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.sync.synchroniser import ImageSet
from bev_perception.sensors.topics import CameraTopics, Content

_COLOUR = 0
"""The index of the colour topic, whose place a cloud takes."""
_DEPTH = 1


class RgbdAssembler(FrameAssembler[RgbdFrame]):
    """An assembler for the topic of a cloud, or for those of the colour and then the depth."""

    def __init__(
        self, topics: Sequence[CameraTopics], max_skew: float, *, live: bool = False
    ) -> None:
        super().__init__(topics, max_skew, live=live)
        self._takes_clouds = topics[0].content == Content.CLOUD
        self._cloud_camera = CloudCamera(topics[0].image)

    def images_in(self, frame: RgbdFrame) -> dict[int, Image | Depth]:
        if self._takes_clouds:
            return {_COLOUR: frame.colour}
        return {_COLOUR: frame.colour, _DEPTH: frame.depth}

    def _assemble(self, images: ImageSet, patient: bool) -> RgbdFrame:
        if len(images) < len(self.topics):
            raise InputError("colour or depth was missing")
        try:
            if self._takes_clouds:
                return self._from_cloud(*images[_COLOUR])
            return self._from_images(images)
        except ImageError as error:
            if isinstance(error.cause, UncalibratedError):
                self._wait_once(error.camera, patient)
            self.ledger.drop_image(error.camera, error.cause)
            raise InputError("its colour or depth was unusable") from None

    def _from_cloud(self, stamp: int, message: Any) -> RgbdFrame:
        with blamed_on(_COLOUR):
            xyz, colour = cloud_from_message(message, self.topics[_COLOUR].image)
            return self._cloud_camera.frame(stamp, _frame_id(message), xyz, colour)

    def _from_images(self, images: ImageSet) -> RgbdFrame:
        colour_stamp, colour_message = images[_COLOUR]
        depth_stamp, depth_message = images[_DEPTH]
        self.skew_ns = abs(colour_stamp - depth_stamp)
        with blamed_on(_COLOUR):
            camera = self.feeds[_COLOUR].camera(colour_stamp)
            colour = self.feeds[_COLOUR].image(colour_message, camera)
        frame_id = camera.frame_id.lstrip("/") or _frame_id(colour_message)
        frame_from_optical = None
        if not np.array_equal(camera.optical_from_image, np.eye(4)):
            frame_from_optical = camera.optical_from_image
        with blamed_on(_DEPTH):
            topic = self.topics[_DEPTH].image
            depth_frame_id = _frame_id(depth_message)
            if depth_frame_id not in ("", frame_id, _frame_id(colour_message)):
                raise SetupError(
                    f"{topic} is in the frame {depth_frame_id!r}, the colour in {frame_id!r}: "
                    "use depth that is aligned to the colour"
                )
            depth = depth_from_message(depth_message, topic)
            stamp = min(colour_stamp, depth_stamp)
            return RgbdFrame(stamp, frame_id, colour, depth, camera.intrinsics, frame_from_optical)


def _frame_id(message: Any) -> str:
    return message.header.frame_id.lstrip("/")
