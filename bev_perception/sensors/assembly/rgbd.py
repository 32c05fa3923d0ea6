"""Makes RGB-D frames of clouds, or of colour and depth images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bev_perception.errors import ImageError, InputError, SetupError, blamed_on
from bev_perception.sensors.assembly.alignment import colour_from_depth, is_aligned
from bev_perception.sensors.assembly.assembler import FrameAssembler
from bev_perception.sensors.cameras.camera import Camera
from bev_perception.sensors.cameras.camera_feed import UncalibratedError
from bev_perception.sensors.decoding.cloud import cloud_from_message
from bev_perception.sensors.decoding.cloud_camera import CloudCamera
from bev_perception.sensors.depth import Depth, UnalignedDepth, depth_from_message
from bev_perception.sensors.image import Image, require_size
from bev_perception.sensors.registration import Registration, View
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.stamps import frame_of
from bev_perception.sensors.sync.synchroniser import ImageSet
from bev_perception.sensors.tf.transform_tree import TransformError, TransformTree
from bev_perception.sensors.topics import CameraTopics, Content
from bev_perception.sensors.transforms import inverse

_COLOUR = 0
"""The index of the colour topic, whose place a cloud takes."""
_DEPTH = 1


class RgbdAssembler(FrameAssembler[RgbdFrame]):
    """An assembler for the topic of a cloud, or for those of the colour and then the depth.

    Depth that is not aligned to the colour needs its own CameraInfo, and TF. Other depth does not.
    """

    def __init__(
        self, topics: Sequence[CameraTopics], max_skew: float, *, live: bool = False
    ) -> None:
        super().__init__(topics, max_skew, live=live)
        self._takes_clouds = topics[0].content == Content.CLOUD
        self._cloud_camera = CloudCamera(topics[0].image)
        self._live = live
        self._infos: dict[int, Any] = {}
        """The latest CameraInfo of each camera."""
        self._registers = False
        """Whether the latest depth was not aligned to the colour."""
        if not self._takes_clouds and topics[_DEPTH].info:
            self.tree = TransformTree()

    def add_transforms(self, message: Any, *, static: bool) -> None:
        # A node spares itself the robot's motion while it has no use for it.
        if static or self._registers or not self._live:
            super().add_transforms(message, static=static)

    def add_info(self, camera: int, message: Any) -> None:
        super().add_info(camera, message)
        self._infos[camera] = message

    def silent_topics(self) -> list[str]:
        silent = super().silent_topics()
        if self._takes_clouds or self._registers:
            return silent
        return [topic for topic in silent if topic != self.topics[_DEPTH].info]

    def images_in(self, frame: RgbdFrame) -> dict[int, Image | Depth]:
        if self._takes_clouds:
            return {_COLOUR: frame.colour}
        depth = frame.depth.stored if isinstance(frame.depth, UnalignedDepth) else frame.depth
        return {_COLOUR: frame.colour, _DEPTH: depth}

    def _assemble(self, images: ImageSet, patient: bool) -> RgbdFrame:
        if len(images) < len(self.topics):
            raise InputError("colour or depth was missing")
        try:
            if self._takes_clouds:
                return self._from_cloud(*images[_COLOUR])
            return self._from_images(images)
        except ImageError as error:
            if isinstance(error.cause, UncalibratedError | TransformError):
                self._wait_once(error.camera, patient)
            self.ledger.drop_image(error.camera, error.cause)
            raise InputError("its colour or depth was unusable") from None

    def _from_cloud(self, stamp: int, message: Any) -> RgbdFrame:
        with blamed_on(_COLOUR):
            xyz, colour = cloud_from_message(message, self.topics[_COLOUR].image)
            return self._cloud_camera.frame(stamp, frame_of(message), xyz, colour)

    def _from_images(self, images: ImageSet) -> RgbdFrame:
        colour_stamp, colour_message = images[_COLOUR]
        depth_stamp, depth_message = images[_DEPTH]
        self.skew_ns = abs(colour_stamp - depth_stamp)
        with blamed_on(_COLOUR):
            camera = self.feeds[_COLOUR].camera(colour_stamp)
            colour = self.feeds[_COLOUR].image(colour_message, camera)
        frame_id = camera.frame_id.lstrip("/") or frame_of(colour_message)
        frame_from_optical = None
        if not np.array_equal(camera.optical_from_image, np.eye(4)):
            frame_from_optical = camera.optical_from_image
        with blamed_on(_DEPTH):
            self._registers = not is_aligned(
                colour_message, self._infos[_COLOUR], depth_message, self._infos.get(_DEPTH)
            )
            depth: Depth
            if self._registers:
                depth = self._unaligned(depth_stamp, depth_message, camera, frame_id)
            else:
                depth = depth_from_message(depth_message, self.topics[_DEPTH].image)
            stamp = min(colour_stamp, depth_stamp)
            return RgbdFrame(stamp, frame_id, colour, depth, camera.intrinsics, frame_from_optical)

    def _unaligned(
        self, stamp: int, message: Any, colour_camera: Camera, colour_frame: str
    ) -> UnalignedDepth:
        """Return a depth image with what it takes to register it, which is left to the pipeline."""
        topics = self.topics[_DEPTH]
        if _DEPTH not in self._infos:
            raise UncalibratedError(
                f"{topics.image} is in the frame {frame_of(message)!r}, the colour in "
                f"{colour_frame!r}: publish the depth's own CameraInfo beside it, "
                "or use depth that is aligned to the colour"
            )
        camera = self.feeds[_DEPTH].camera(stamp)
        depth = depth_from_message(message, topics.image)
        require_size(topics.image, depth.size, camera.size)

        depth_frame = frame_of(message) or camera.frame_id.lstrip("/") or colour_frame
        if camera.frame_id.lstrip("/") not in ("", depth_frame):
            raise SetupError(
                f"{topics.image} is in the frame {depth_frame!r}, but {topics.info} in "
                f"{camera.frame_id!r}: give both the optical frame of the depth"
            )
        assert self.tree
        between_frames = colour_from_depth(self.tree, colour_frame, depth_frame, stamp)
        image_from_optical = inverse(colour_camera.optical_from_image)
        between_images = image_from_optical @ between_frames @ camera.optical_from_image
        registration = Registration(View.of(camera), View.of(colour_camera), between_images)
        return UnalignedDepth(depth, registration)
