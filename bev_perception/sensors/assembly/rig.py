"""The streams of a camera rig, whose frames are placed by TF."""

from collections.abc import Sequence
from dataclasses import replace

from bev_perception.arrays import Transform
from bev_perception.errors import InputError
from bev_perception.sensors.assembly.assembler import FrameAssembler, NotYetError
from bev_perception.sensors.cameras.camera_feed import UncalibratedError
from bev_perception.sensors.frame import Frame, View
from bev_perception.sensors.image import Image
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.sync.synchroniser import ImageSet
from bev_perception.sensors.tf.body_tilt import BodyTilt
from bev_perception.sensors.tf.placement import Placement
from bev_perception.sensors.tf.transform_tree import (
    TransformError,
    TransformPendingError,
    TransformTree,
)
from bev_perception.sensors.topics import CameraTopics
from bev_perception.sensors.transforms import inverse

_STAGGERED = SECOND // 100
"""Exposures that are closer together arrive together, and one batch of them is quicker."""
_Mounted = tuple[str, dict[int, View], dict[int, InputError]]
"""The base frame, the views as if it stood still, and why each other image is refused."""


class RigAssembler(FrameAssembler[Frame]):
    def __init__(
        self, topics: Sequence[CameraTopics], settings: RigSettings, *, live: bool = False
    ) -> None:
        super().__init__(topics, settings.max_skew, live=live)
        self.tree = TransformTree()
        self.placement, self.tf_state = Placement(settings, self.tree), "no set yet"
        self._body_tilt = BodyTilt() if settings.body_tilt else None
        self._starting = True
        self._mounted: tuple[ImageSet, _Mounted] | None = None
        """Of the first waiting set, which may be tried many times before its poses come."""
        self._previewed: list[int] = []

    def preview(self) -> Frame | None:
        """What has come of a staggered set that is not yet whole, if that is more than before."""
        images = {c: head for c, head in self.synchroniser.heads.items() if head.item is not None}
        stamps = [image.stamp for image in images.values()]
        if self.skew_ns < _STAGGERED or self._waiting or stamps in ([], self._previewed):
            return None
        base, views, faults = self._mounted_views(images, patient=False)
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
        self._previewed = stamps
        return self._frame(base, views, stamps, poses)

    def health(self) -> dict[str, object]:
        return {"tf": self.tf_state}

    def images_in(self, frame: Frame) -> dict[int, Image]:
        return {camera: view.image for camera, view in frame.present.items()}

    def _drop_waiting(self, reason: str) -> None:
        super()._drop_waiting(reason)
        self._starting = True

    def _assemble(self, images: ImageSet, patient: bool) -> Frame:
        # At the start, TF may not yet show which frame is the base.
        if self._starting or not self._mounted or self._mounted[0] is not images:
            self._mounted = images, self._mounted_views(images, patient)
        base, views, faults = self._mounted[1]
        if not views:
            self._drop_images(faults)
            raise InputError("no camera gave a usable image")
        stamps = [images[camera].stamp for camera in views]
        stamp = min(stamps)
        try:
            output = self.placement.output(base, stamp)
        except TransformError as error:
            self._wait_for_tf(error, patient)
            raise
        poses = self._ego_poses(base, stamps, patient)
        self._drop_images(faults)  # Not sooner: a set that waits is assembled again.

        self.skew_ns = max(stamps) - stamp
        self._starting, self._mounted = False, None
        return replace(self._frame(base, views, stamps, poses), output=output)

    def _frame(
        self, base: str, views: dict[int, View], stamps: list[int], poses: list[Transform]
    ) -> Frame:
        """Each view has a stamp, and unless none has, a pose."""
        stamp, odom_from_base = min(stamps), None
        slots = [views.get(camera) for camera in range(len(self.topics))]
        if poses:
            base_from_odom = inverse(odom_from_base := poses[stamps.index(stamp)])
            for (camera, view), pose in zip(views.items(), poses, strict=True):
                moved = base_from_odom @ pose @ view.base_from_camera
                slots[camera] = View(view.image, view.intrinsics, moved)
        since, height = self.placement.odometry.since_ns, self.placement.base_height(base, stamp)
        odom = self.placement.odom_frame(base) if poses else ""
        tilt = 0.0, 0.0
        if self._body_tilt and odom_from_base is not None:
            tilt = self._body_tilt.at(stamp, odom_from_base, since)
        return Frame(stamp, base, slots, odom_from_base, since, height, None, odom, tilt)

    def _drop_images(self, faults: dict[int, InputError]) -> None:
        for camera, fault in faults.items():
            self.ledger.drop_image(camera, fault)

    def _mounted_views(self, images: ImageSet, patient: bool) -> _Mounted:
        base, models, views, faults = "", {}, {}, {}
        for camera, (stamp, message) in images.items():
            try:
                model = self.feeds[camera].camera(stamp)
                models[camera] = model, (model.frame_id or message.header.frame_id).lstrip("/")
            except InputError as error:
                faults[camera] = self._refusal(camera, error, patient)
        for camera, (model, optical_frame) in models.items():
            stamp, message = images[camera]
            try:
                base = base or self.placement.base_frame([name for _, name in models.values()])
                mount = self.placement.base_from_optical(base, optical_frame, stamp)
                image = self.feeds[camera].image(message, model)
                views[camera] = View(image, model.intrinsics, mount @ model.optical_from_image)
            except InputError as error:
                faults[camera] = self._refusal(camera, error, patient)
        return base, views, faults

    def _refusal(self, camera: int, error: InputError, patient: bool) -> InputError:
        if isinstance(error, TransformError):
            self.tf_state = str(error)
        if isinstance(error, TransformError | UncalibratedError):
            self._wait_once(camera, patient)
        return error

    def _ego_poses(self, base: str, stamps: list[int], patient: bool) -> list[Transform]:
        """odom_from_base at each exposure, or nothing if it is not worth waiting for."""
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

    def _wait_for_tf(self, error: TransformError, patient: bool) -> None:
        pending = isinstance(error, TransformPendingError)
        if not pending or not patient:
            self.tf_state = str(error)
        if patient and (self._starting or pending):
            raise NotYetError
