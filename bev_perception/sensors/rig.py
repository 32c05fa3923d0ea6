"""Turns the messages of a camera rig into frames. The live node and bag replay both feed this."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from bev_perception.arrays import Transform
from bev_perception.errors import InputError
from bev_perception.sensors.camera_feed import CameraFeed, UncalibratedError
from bev_perception.sensors.frame import Frame, View
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.placement import Placement
from bev_perception.sensors.poses import inverse
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.stamps import SECOND, stamp_ns
from bev_perception.sensors.synchroniser import UNMATCHED, ImageSet, Synchroniser
from bev_perception.sensors.topics import CameraTopics
from bev_perception.sensors.transform_tree import TransformError, TransformPendingError

_PATIENCE = SECOND
"""How long, by the images' stamps, a set waits for its calibration and poses."""
_MOST_WAITING = 256


class _NotYetError(Exception):
    """What a set lacks may still come."""


class Rig:
    """No method raises for a bad message: the ledger counts it under its explanation."""

    def __init__(
        self, topics: Sequence[CameraTopics], settings: RigSettings, *, live: bool = False
    ) -> None:
        """A live rig goes on without an image that is overdue. Others wait a second for it."""
        self.topics, self.ledger = topics, Ledger(len(topics))
        self.feeds, self.placement = [CameraFeed(each) for each in topics], Placement(settings)
        self.synchroniser = Synchroniser(
            len(topics), round(settings.max_skew * SECOND), self._unused, 0 if live else _PATIENCE
        )
        self.skew_ns = 0
        """Of the last frame's exposures."""
        self.tf_state = "no set yet"
        self._waiting: deque[ImageSet] = deque()
        self._starting = True
        self._mounted: tuple[str, dict[int, View], dict[int, InputError]] | None = None
        """Of the first waiting set, which may be tried many times before its poses come."""

    def add_transforms(self, message: Any, *, static: bool) -> None:
        for transform in message.transforms:
            try:
                self.placement.add(transform, static=static)
            except InputError as error:
                self.ledger.note("Transform ignored", error)

    def add_info(self, camera: int, message: Any) -> None:
        self.feeds[camera].add_info(message)

    def add_image(self, camera: int, message: Any) -> None:
        self.ledger.cameras[camera].received += 1
        if self.synchroniser.add(camera, stamp_ns(message), message):
            self._drop_waiting("time stepped back")
        self._take_sets(last=False)

    def frames(self, *, last: bool = False) -> Iterator[Frame]:
        """The frames that are ready, in order. With `last`, no set waits for TF or info."""
        while self._waiting:
            images = self._waiting[0]
            age = self.synchroniser.front - max(image.stamp for image in images.values())
            patient = not last and age < _PATIENCE and len(self._waiting) < _MOST_WAITING
            try:
                frame = self._assemble(images, patient)
            except _NotYetError:
                return
            except InputError as error:
                self.ledger.drop_set(error)
                frame = None
            self._waiting.popleft()
            self._mounted = None
            if frame:
                self._starting = False
                yield frame

    def finish(self) -> Iterator[Frame]:
        """The frames that remain when the input has ended."""
        self._take_sets(last=True)
        yield from self.frames(last=True)
        self.synchroniser.clear(UNMATCHED)

    def clear(self, reason: str) -> None:
        self.synchroniser.clear(f"was waiting when {reason}")
        self._drop_waiting(reason)

    def silent_topics(self) -> list[str]:
        """The topics from which nothing has come."""
        accounts = zip(self.topics, self.ledger.cameras, strict=True)
        images = [topics.image for topics, account in accounts if not account.received]
        return images + [feed.topics.info for feed in self.feeds if not feed.has_info]

    def _unused(self, camera: int, reason: str) -> None:
        self.ledger.drop_image(camera, f"{self.topics[camera].image} {reason}")

    def _take_sets(self, *, last: bool) -> None:
        for images in self.synchroniser.sets(last=last):
            self.ledger.receive_set()
            self._waiting.append(images)
            for camera in range(len(self.topics)) - images.keys():
                self.ledger.cameras[camera].missing += 1
                self.ledger.note("Camera missing", f"{self.topics[camera].image} sent no image")

    def _drop_waiting(self, reason: str) -> None:
        for _ in self._waiting:
            self.ledger.drop_set(reason)
        self._waiting.clear()
        self._starting, self._mounted = True, None

    def _assemble(self, images: ImageSet, patient: bool) -> Frame:
        # At the start, TF may not yet show which frame is the base.
        known = None if self._starting else self._mounted
        base, views, faults = self._mounted = known or self._mounted_views(images, patient)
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

        odom_from_base = poses[stamps.index(stamp)] if poses else None
        if odom_from_base is not None:
            base_from_odom = inverse(odom_from_base)
            for (camera, view), pose in zip(views.items(), poses, strict=True):
                moved = base_from_odom @ pose @ view.base_from_camera
                views[camera] = View(view.image, view.intrinsics, moved)
        self.skew_ns = max(stamps) - stamp
        slots = [views.get(camera) for camera in range(len(self.topics))]
        since, height = self.placement.odometry.since_ns, self.placement.base_height(base, stamp)
        odom = self.placement.odom_frame(base) if poses else ""
        return Frame(stamp, base, slots, odom_from_base, since, height, output, odom)

    def _drop_images(self, faults: dict[int, InputError]) -> None:
        for camera, fault in faults.items():
            self.ledger.drop_image(camera, fault)

    def _mounted_views(
        self, images: ImageSet, patient: bool
    ) -> tuple[str, dict[int, View], dict[int, InputError]]:
        """The base frame, the views as if it stood still, and why each other image is refused."""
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
        may_mend = isinstance(error, TransformError | UncalibratedError)
        # Only once, or one camera's fault would delay every set.
        if patient and may_mend and not self.ledger.cameras[camera].misconfigured:
            raise _NotYetError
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
            raise _NotYetError
