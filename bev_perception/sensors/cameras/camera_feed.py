"""One camera's calibration over time, and what it makes of that camera's images."""

from collections import deque
from typing import Any, NamedTuple

from bev_perception.errors import SetupError
from bev_perception.sensors.cameras.camera import Camera, camera_from_info
from bev_perception.sensors.decoding.encodings import image_from_message
from bev_perception.sensors.image import DistortedImage, Image
from bev_perception.sensors.stamps import stamp_ns
from bev_perception.sensors.topics import CameraTopics

_MOST_CALIBRATIONS = 4
"""The number of successive calibrations that are kept for images that still wait."""


class UncalibratedError(SetupError):
    """No usable CameraInfo has come yet."""


class _Calibration(NamedTuple):
    """What a camera's CameraInfo has said from a time onwards."""

    since_ns: int
    content: object
    """The fields by which a repeat of the message is recognised."""
    camera: Camera | str
    """The camera, or the reason why the message was refused."""


class _ReadImage(NamedTuple):
    """An image, with the message and the calibration that it was read from."""

    message: Any
    camera: Camera
    image: Image


class CameraFeed:
    """The recent calibrations of one camera, by which its image messages are read."""

    def __init__(self, topics: CameraTopics) -> None:
        self.topics = topics
        self._calibrations: deque[_Calibration] = deque(maxlen=_MOST_CALIBRATIONS)
        self._last_read: _ReadImage | None = None
        self.has_been_calibrated = False
        """Whether any CameraInfo has been accepted."""

    @property
    def has_info(self) -> bool:
        """Whether any CameraInfo has come, even one that was refused."""
        return bool(self._calibrations)

    def add_info(self, info: Any) -> None:
        """Take a sensor_msgs/CameraInfo. A fault in it is raised later, by `camera`.

        The first usable one replaces all before it, which a driver may have sent before it had
        loaded its calibration.
        """
        content = _comparable_content(info)
        if self._calibrations and self._calibrations[-1].content == content:
            return
        camera: Camera | str
        stated = self.topics.stated_rectified is not None
        try:
            camera = camera_from_info(
                info, self.topics.info, rectified=self.topics.rectified, stated=stated
            )
        except SetupError as error:
            camera = str(error)
        if isinstance(camera, Camera) and not self.has_been_calibrated:
            self.has_been_calibrated = True
            self._calibrations.clear()
        self._calibrations.append(_Calibration(stamp_ns(info), content, camera))

    def camera(self, stamp: int) -> Camera:
        """Return the calibration in force at a time, since an image may wait past a change.

        If all calibrations are later than that, the one that came last is used.
        """
        if not self._calibrations:
            raise UncalibratedError(
                f"no CameraInfo has come on {self.topics.info}: publish it, or set info_topics"
            )
        begun = [calibration for calibration in self._calibrations if calibration.since_ns <= stamp]
        if begun:
            in_force = begun[-1]
            while self._calibrations[0] is not in_force:
                self._calibrations.popleft()  # Its lens holds megabytes of maps.
        else:
            in_force = self._calibrations[-1]
        if isinstance(in_force.camera, str):
            error_type = SetupError if self.has_been_calibrated else UncalibratedError
            raise error_type(in_force.camera)
        return in_force.camera

    def image(self, message: Any, camera: Camera) -> Image:
        """Return a message's image, with the camera's lens if it has one.

        The same arguments twice in a row give the same object, by which a head start knows its
        work.
        """
        last = self._last_read
        if last and last.message is message and last.camera is camera:
            return last.image
        stored = image_from_message(message, self.topics.image, camera.size)
        image = DistortedImage(stored, camera.lens) if camera.lens else stored
        self._last_read = _ReadImage(message, camera, image)
        return image


def _comparable_content(info: Any) -> object:
    """Return the fields of a CameraInfo that describe the camera, in a form that `==` compares."""
    roi = (info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height)
    sizes = (info.width, info.height, info.binning_x, info.binning_y)
    matrices = [bytes(matrix) for matrix in (info.k, info.d, info.r, info.p)]
    return info.header.frame_id, info.distortion_model, sizes, roi, matrices
