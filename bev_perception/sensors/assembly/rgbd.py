"""Turns clouds, or colour and depth messages, into RGB-D frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bev_perception.errors import ImageError, InputError, SetupError, blamed_on
from bev_perception.sensors.assembly.assembler import FrameAssembler
from bev_perception.sensors.cameras.camera_feed import UncalibratedError
from bev_perception.sensors.decoding.cloud import cloud_from_message
from bev_perception.sensors.decoding.cloud_camera import CloudCamera
from bev_perception.sensors.depth import depth_from_message
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.sync.synchroniser import ImageSet
from bev_perception.sensors.topics import CameraTopics, Content


class RgbdAssembler(FrameAssembler[RgbdFrame]):
    def __init__(
        self, topics: Sequence[CameraTopics], max_skew: float, *, live: bool = False
    ) -> None:
        super().__init__(topics, max_skew, live=live)
        self._cloud_camera = CloudCamera(topics[0].image)

    def _assemble(self, images: ImageSet, patient: bool) -> RgbdFrame:
        if len(images) < len(self.topics):
            raise InputError("colour or depth was missing")
        try:
            if self.topics[0].content == Content.CLOUD:
                return self._from_cloud(*images[0])
            return self._from_images(images)
        except ImageError as error:
            if isinstance(error.cause, UncalibratedError):
                self._wait_once(error.camera, patient)
            self.ledger.drop_image(error.camera, error.cause)
            raise InputError("its colour or depth was unusable") from None

    def _from_cloud(self, stamp: int, message: Any) -> RgbdFrame:
        with blamed_on(0):
            xyz, colour = cloud_from_message(message, self.topics[0].image)
            return self._cloud_camera.frame(stamp, _frame_id(message), xyz, colour)

    def _from_images(self, images: ImageSet) -> RgbdFrame:
        (stamp, image), (depth_stamp, depth), topic = images[0], images[1], self.topics[1].image
        self.skew_ns = abs(stamp - depth_stamp)
        with blamed_on(0):
            camera = self.feeds[0].camera(stamp)
            colour = self.feeds[0].image(image, camera)
        frame_id = camera.frame_id.lstrip("/") or _frame_id(image)
        turn = (
            None
            if np.array_equal(camera.optical_from_image, np.eye(4))
            else camera.optical_from_image
        )
        with blamed_on(1):
            if _frame_id(depth) not in ("", frame_id, _frame_id(image)):
                raise SetupError(
                    f"{topic} is in the frame {_frame_id(depth)!r}, the colour in {frame_id!r}: "
                    "use depth that is aligned to the colour"
                )
            values = depth_from_message(depth, topic)
            return RgbdFrame(
                min(stamp, depth_stamp), frame_id, colour, values, camera.intrinsics, turn
            )


def _frame_id(message: Any) -> str:
    return message.header.frame_id.lstrip("/")
