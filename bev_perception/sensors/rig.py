"""Turns the messages of a camera rig into frames. The live node and bag replay both feed this."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any

from bev_perception.arrays import Transform
from bev_perception.errors import InputError
from bev_perception.sensors.camera import Camera, camera_from_info
from bev_perception.sensors.frame import Frame, View
from bev_perception.sensors.image import image_from_message
from bev_perception.sensors.poses import inverse
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.stamps import REWIND, SECOND, stamp_ns
from bev_perception.sensors.synchroniser import Stamped, Synchroniser
from bev_perception.sensors.topics import CameraTopics
from bev_perception.sensors.transform_tree import (
    TransformError,
    TransformPendingError,
    TransformTree,
)
from bev_perception.sensors.vehicle_frames import find_base_frame, find_odom_frame

_PATIENCE = SECOND
"""How long, by the images' stamps, a set waits for its calibration and poses."""


class Rig:
    """No method raises for a bad message: it is counted in `problems` under its explanation."""

    def __init__(self, topics: Sequence[CameraTopics], settings: RigSettings) -> None:
        self.topics = topics
        self._faults: Counter[str] = Counter()
        self._settings = settings
        self._cameras: dict[int, Camera] = {}
        self._calibration_faults: dict[int, str] = {}
        self._tree = TransformTree()
        self._synchroniser = Synchroniser(len(topics), round(settings.max_skew * SECOND))
        self._waiting: deque[list[Stamped]] = deque()
        self._starting = True

    def add_transforms(self, message: Any, *, static: bool) -> None:
        for transform in message.transforms:
            try:
                self._tree.add(transform, static=static)
            except InputError as error:
                self._faults[f"Transform ignored: {error}"] += 1

    def add_info(self, camera: int, message: Any) -> None:
        topics = self.topics[camera]
        try:
            self._cameras[camera] = camera_from_info(
                message, topics.info, rectified=topics.rectified
            )
        except InputError as error:
            self._cameras.pop(camera, None)
            self._calibration_faults[camera] = str(error)

    def add_image(self, camera: int, message: Any) -> None:
        stamp = stamp_ns(message)
        if stamp < self._synchroniser.newest.get(camera, stamp) - REWIND:
            for _ in self._waiting:
                self.count_dropped("time stepped back")
            self._synchroniser.clear()
            self._waiting.clear()
        self._waiting.extend(self._synchroniser.add(camera, stamp, message))

    def frames(self, *, last: bool = False) -> Iterator[Frame]:
        """The frames that are ready, in order. With `last`, nothing more is waited for."""
        while self._waiting:
            images = self._waiting[0]
            age = max(self._synchroniser.newest.values()) - max(stamp for stamp, _ in images)
            patient = not last and age < _PATIENCE
            try:
                frame = self._assemble(images, patient)
            except InputError as error:
                may_mend = isinstance(error, TransformError) or len(self._cameras) < len(images)
                if patient and may_mend:
                    return
                self.count_dropped(error)
                self._waiting.popleft()
            else:
                self._starting = False
                self._waiting.popleft()
                yield frame

    def finish(self) -> Iterator[Frame]:
        """The frames that remain when the input has ended."""
        yield from self.frames(last=True)
        self._synchroniser.clear()

    def count_dropped(self, reason: object) -> None:
        self._faults[f"Set dropped: {reason}"] += 1

    def problems(self) -> Counter[str]:
        """What has gone wrong so far, and how often."""
        problems = self._faults.copy()
        for counts, reason in (
            (self._synchroniser.unmatched, "lacked a partner within max_skew"),
            (self._synchroniser.stale, "repeated a stamp or came too late"),
        ):
            for camera, count in counts.items():
                problems[f"Image unused: {self.topics[camera].image} {reason}"] = count
        return problems

    def silent_topics(self) -> list[str]:
        """The topics from which nothing has come."""
        heard = self._cameras.keys() | self._calibration_faults.keys()
        images = [t.image for c, t in enumerate(self.topics) if c not in self._synchroniser.newest]
        return images + [t.info for c, t in enumerate(self.topics) if c not in heard]

    def camera(self, index: int) -> Camera:
        if index not in self._cameras:
            silence = f"no CameraInfo has come on {self.topics[index].info}"
            raise InputError(self._calibration_faults.get(index, silence))
        return self._cameras[index]

    def base_from(self, frame_id: str, stamp: int, frame: Frame) -> Transform:
        """From a frame at one time to the base at the time of a recent `frame`."""
        if stamp == frame.stamp_ns:
            return self._tree.lookup(frame.frame_id, frame_id, stamp)
        odom = self._odom_frame(frame.frame_id)
        base_from_odom = self._tree.lookup(frame.frame_id, odom, frame.stamp_ns)
        return base_from_odom @ self._tree.lookup(odom, frame_id, stamp)

    def _assemble(self, images: list[Stamped], patient: bool) -> Frame:
        cameras = [self.camera(index) for index in range(len(images))]
        stamps = [stamp for stamp, _ in images]
        optical_frames = [
            (camera.frame_id or message.header.frame_id).lstrip("/")
            for camera, (_, message) in zip(cameras, images, strict=True)
        ]
        base = self._settings.base_frame or find_base_frame(self._tree, optical_frames)
        views = []
        mounts = [
            self._mount(base, *exposure) for exposure in zip(optical_frames, stamps, strict=True)
        ]
        pictures = [
            image_from_message(message, topics.image, camera.size)
            for (_, message), topics, camera in zip(images, self.topics, cameras, strict=True)
        ]
        poses = self._ego_poses(base, stamps, patient)
        odom_from_base = poses[stamps.index(min(stamps))] if poses else None
        for index, camera in enumerate(cameras):
            base_from_camera = mounts[index] @ camera.optical_from_image
            if odom_from_base is not None:
                base_from_camera = inverse(odom_from_base) @ poses[index] @ base_from_camera
            views.append(View(pictures[index], camera.intrinsics, base_from_camera))
        return Frame(min(stamps), base, views, odom_from_base)

    def _odom_frame(self, base: str) -> str:
        return self._settings.odom_frame or find_odom_frame(self._tree, base)

    def _mount(self, base: str, optical_frame: str, stamp: int) -> Transform:
        base_from_optical = self._tree.lookup(base, optical_frame, stamp)
        if base_from_optical[2, 2] > 0.8:
            raise InputError(
                f"the z axis of {optical_frame!r} points up, so it is not an optical frame: "
                "give CameraInfo the frame whose z axis looks out of the lens"
            )
        return base_from_optical

    def _ego_poses(self, base: str, stamps: list[int], patient: bool) -> list[Transform]:
        """odom_from_base at each exposure, or nothing if it is not worth waiting for."""
        try:
            odom = self._odom_frame(base)
            return [self._tree.lookup(odom, base, stamp) for stamp in stamps]
        except TransformError as error:
            if patient and (self._starting or isinstance(error, TransformPendingError)):
                raise
            self._faults[f"Velocities unknown: {error}"] += 1
            return []
