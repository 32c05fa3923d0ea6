"""Assembles the frames of a camera rig, whose cameras and vehicle are placed by TF."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Transform
from bev_perception.errors import InputError, SetupError
from bev_perception.sensors.assembly.assembler import FrameAssembler, NotYetError
from bev_perception.sensors.cameras.camera import Camera
from bev_perception.sensors.cameras.camera_feed import UncalibratedError
from bev_perception.sensors.frame import Frame, View
from bev_perception.sensors.image import Image
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.sync.pictures import Pictures
from bev_perception.sensors.sync.synchroniser import ImageSet
from bev_perception.sensors.tf.body_tilt import BodyTilt
from bev_perception.sensors.tf.placement import Placement
from bev_perception.sensors.tf.stereo_eyes import StereoEyes
from bev_perception.sensors.tf.transform_tree import (
    TransformError,
    TransformPendingError,
    TransformTree,
)
from bev_perception.sensors.topics import CameraTopics
from bev_perception.sensors.transforms import inverse

_LEAST_STAGGER = SECOND // 100
"""The least skew that is worth a head start. Closer exposures arrive together, as one batch."""


class _MountedSet(NamedTuple):
    """A set's images, placed on the vehicle as if it stood still."""

    base: str
    """The name of the vehicle's TF frame."""
    views: dict[int, View]
    """The view of each camera whose image is usable."""
    faults: dict[int, InputError]
    """The reason why each other camera's image is refused."""


class RigAssembler(FrameAssembler[Frame]):
    """Makes a frame of each set, with every camera placed where it was at its own exposure."""

    def __init__(
        self, topics: Sequence[CameraTopics], settings: RigSettings, *, live: bool = False
    ) -> None:
        super().__init__(topics, settings.max_skew, live=live)
        self.tree = TransformTree()
        self.odom_topic = settings.odom_topic
        self.placement = Placement(settings, self.tree)
        self.tf_state = "no set yet"
        """The state of TF, for the user: the frames in use, or what is wrong."""
        self._body_tilt = BodyTilt() if settings.body_tilt else None
        self._stereo_eyes = StereoEyes(self.tree)
        self._starting = True
        """Whether no frame has been made since the start, or since waiting sets were dropped."""
        self._last_mounted: tuple[ImageSet, _MountedSet] | None = None
        """The first waiting set and its mounting. It may be tried often before its poses come."""
        self._previewed_stamps: list[int] = []
        self._pictures = Pictures()
        self._places: dict[int, tuple[str, Camera]] = {}
        """Each camera's latest optical frame and calibration."""

    def preview(self) -> Frame | None:
        """Return what has come of a staggered set that is not yet whole, if that has changed."""
        if self.skew_ns < _LEAST_STAGGER or self._waiting:
            return None
        heads = self.synchroniser.heads
        images = {camera: head for camera, head in heads.items() if head.has_image}
        stamps = [image.stamp for image in images.values()]
        if not stamps or stamps == self._previewed_stamps:
            return None
        base, views, faults = self._mount(images, patient=False)
        if faults:
            return None
        assert self.tree
        try:
            odom = self.placement.odom_frame(base)
            poses = [self.tree.lookup(odom, base, stamp) for stamp in stamps]
        except TransformPendingError:
            return None
        except TransformError:
            poses = []
        self._previewed_stamps = stamps
        try:
            return self._make_frame(base, views, stamps, poses)
        except TransformError:
            return None  # The fault is reported when the set is whole.

    def health(self) -> dict[str, object]:
        return {"tf": self.tf_state}

    def images_in(self, frame: Frame) -> dict[int, Image]:
        return {camera: view.image for camera, view in frame.present.items()}

    def _drop_waiting(self, reason: str) -> None:
        super()._drop_waiting(reason)
        self._starting = True
        self._pictures = Pictures()

    def _assemble(self, images: ImageSet, patient: bool) -> Frame:
        base, views, faults = self._mount_once(images, patient)
        if not views:
            self._drop_images(faults)
            raise InputError("no camera gave a usable image")
        stamps = [images[camera].stamp for camera in views]
        frame_stamp = min(stamps)
        try:
            output = self.placement.output(base, frame_stamp)
        except TransformError as error:
            self._wait_for_tf(error, patient)
            raise
        poses = self._look_up_ego_poses(base, stamps, patient)
        self._drop_images(faults)  # This comes last, since a set that waits is assembled again.

        self.skew_ns = max(stamps) - frame_stamp
        self._starting = False
        self._last_mounted = None
        frame = self._make_frame(base, views, stamps, poses)
        return self._without_frozen_sensors(replace(frame, output=output))

    def _without_frozen_sensors(self, frame: Frame) -> Frame:
        """Return the frame without the pictures and the pose that have stopped changing."""
        for camera in self._pictures.frozen_in(frame):
            fault = InputError(
                f"{self.topics[camera].image} is frozen or blank, since its picture stays the same "
                "while the vehicle moves: check the camera and its driver"
            )
            self.ledger.drop_image(camera, fault)
            frame = frame.without(camera)
        if not frame.present:
            raise InputError("no camera gave a usable image")

        assert self.tree
        odom = frame.odom_frame_id
        is_frozen = odom and self.tree.is_frozen(odom, frame.frame_id, frame.stamp_ns)
        if not (is_frozen and self._pictures.changing):
            return frame
        self.tf_state = (
            f"the odometry is frozen, since the pose of {frame.frame_id!r} in {odom!r} "
            "stopped changing without any braking: check its source"
        )
        self.placement.odometry.since_ns = frame.stamp_ns
        if frame.output and self.placement.is_in_the_world(frame.output[0], frame.frame_id):
            raise TransformError(f"output_frame cannot be reached: {self.tf_state}")
        self.ledger.note("Velocities unknown", self.tf_state)
        return replace(frame, odom_from_base=None, odom_frame_id="", tilt=(0.0, 0.0))

    def _make_frame(
        self, base: str, views: dict[int, View], stamps: list[int], poses: list[Transform]
    ) -> Frame:
        """Return the frame of mounted views, corrected for the vehicle's motion between them.

        `stamps` has each view's exposure. `poses` has odom_from_base at each, or is empty.
        """
        frame_stamp = min(stamps)
        odometry_since_ns = self.placement.odometry.since_ns
        base_height = self.placement.base_height(base, frame_stamp)
        odom_from_base = None
        odom_frame_id = ""
        tilt = 0.0, 0.0
        if poses:
            odom_from_base = poses[stamps.index(frame_stamp)]
            odom_frame_id = self.placement.odom_frame(base)
            views = _corrected_for_motion(views, poses, odom_from_base)
            if self._body_tilt:
                tilt = self._body_tilt.at(frame_stamp, odom_from_base, odometry_since_ns)
        return Frame(
            stamp_ns=frame_stamp,
            frame_id=base,
            views=[views.get(camera) for camera in range(len(self.topics))],
            odom_from_base=odom_from_base,
            odometry_since_ns=odometry_since_ns,
            base_height=base_height,
            odom_frame_id=odom_frame_id,
            tilt=tilt,
        )

    def _drop_images(self, faults: dict[int, InputError]) -> None:
        for camera, fault in faults.items():
            self.ledger.drop_image(camera, fault)

    def _mount_once(self, images: ImageSet, patient: bool) -> _MountedSet:
        """Mount a set, or return its mounting from an earlier try."""
        # At the start, TF may not yet show which frame is the base.
        if self._last_mounted and not self._starting:
            last_images, mounted = self._last_mounted
            if last_images is images:
                return mounted
        mounted = self._mount(images, patient)
        self._last_mounted = images, mounted
        return mounted

    def _mount(self, images: ImageSet, patient: bool) -> _MountedSet:
        """Give each image its calibration and its camera's place on the vehicle."""
        stamps = {camera: image.stamp for camera, image in images.items()}
        faults: dict[int, InputError] = dict(self._senders.faults_in_set(stamps))
        models = {}
        optical_frames = {}
        for camera, (stamp, message) in images.items():
            if camera in faults:
                continue
            try:
                model = self.feeds[camera].camera(stamp)
            except InputError as error:
                self._wait_for_camera(camera, error, patient)
                faults[camera] = error
                continue
            models[camera] = model
            optical_frames[camera] = (model.frame_id or message.header.frame_id).lstrip("/")
            self._places[camera] = optical_frames[camera], model

        base = ""
        views = {}
        for camera, model in models.items():
            stamp, message = images[camera]
            optical_frame = optical_frames[camera]
            try:
                if not base:
                    base = self.placement.base_frame(list(optical_frames.values()))
                base_from_optical = self.placement.base_from_optical(base, optical_frame, stamp)
                self._refuse_shared_place(camera)
                image = self.feeds[camera].image(message, model)
            except InputError as error:
                self._wait_for_camera(camera, error, patient)
                faults[camera] = error
                continue
            optical_from_image = self._stereo_eyes.optical_from_image(
                optical_frame, model.optical_from_image, stamp
            )
            base_from_camera = base_from_optical @ optical_from_image
            views[camera] = View(image, model.intrinsics, base_from_camera)
        return _MountedSet(base, views, faults)

    def _refuse_shared_place(self, camera: int) -> None:
        """Raise an error if another camera claims the same place. A stereo pair's P sets it off."""
        optical_frame, model = self._places[camera]
        for other, (other_frame, other_model) in self._places.items():
            if other == camera or other_frame != optical_frame or self._senders.fault(other):
                continue
            if np.array_equal(model.optical_from_image, other_model.optical_from_image):
                raise SetupError(
                    f"{self.topics[camera].image} shares the optical frame {optical_frame!r} with "
                    f"{self.topics[other].image}: give each camera its own frame_id and mounting"
                )

    def _look_up_ego_poses(self, base: str, stamps: list[int], patient: bool) -> list[Transform]:
        """Return odom_from_base at each stamp, or nothing if it is not worth waiting for."""
        try:
            odom = self.placement.odom_frame(base)
            poses = self.placement.odometry.poses(odom, base, stamps)
        except TransformError as error:
            self._wait_for_tf(error, patient)
            self.ledger.note("Velocities unknown", error)
            return []
        if self.placement.odometry.jumped:
            self.ledger.note("History cleared", f"the pose of {base!r} in {odom!r} jumped")
        self.tf_state = f"{base} moves in {odom}"
        return poses

    def _wait_for_camera(self, camera: int, error: InputError, patient: bool) -> None:
        """Raise NotYetError if the set should wait for a camera's calibration or mount."""
        if isinstance(error, TransformError):
            self.tf_state = str(error)
        if isinstance(error, TransformError | UncalibratedError):
            self._wait_once(camera, patient)

    def _wait_for_tf(self, error: TransformError, patient: bool) -> None:
        """Raise NotYetError if the set should wait for a transform. At the start, any may come."""
        if patient and isinstance(error, TransformPendingError):
            raise NotYetError  # A short delay is usual, so `tf_state` does not show it.
        self.tf_state = str(error)
        if patient and self._starting:
            raise NotYetError


def _corrected_for_motion(
    views: dict[int, View], poses: list[Transform], odom_from_base: Transform
) -> dict[int, View]:
    """Return the views as seen from one pose of the base, given its pose at each exposure."""
    base_from_odom = inverse(odom_from_base)
    corrected = {}
    for (camera, view), pose_at_exposure in zip(views.items(), poses, strict=True):
        base_from_camera = base_from_odom @ pose_at_exposure @ view.base_from_camera
        corrected[camera] = View(view.image, view.intrinsics, base_from_camera)
    return corrected
