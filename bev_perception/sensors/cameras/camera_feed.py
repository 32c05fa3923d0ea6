"""One camera's calibration over time, and what it makes of that camera's images."""

from collections import deque
from typing import Any, NamedTuple

from bev_perception.errors import SetupError
from bev_perception.sensors.cameras.camera import Camera, camera_from_info
from bev_perception.sensors.decoding.encodings import image_from_message
from bev_perception.sensors.image import DistortedImage, Image
from bev_perception.sensors.stamps import stamp_ns
from bev_perception.sensors.topics import CameraTopics


class UncalibratedError(SetupError):
    """No CameraInfo has come yet."""


class _Calibration(NamedTuple):
    since_ns: int
    content: object
    camera: Camera | str
    """Or why it was refused."""


class CameraFeed:
    def __init__(self, topics: CameraTopics) -> None:
        self.topics = topics
        self._calibrations: deque[_Calibration] = deque(maxlen=4)
        self._last: tuple[Any, Camera, Image] | None = None

    @property
    def has_info(self) -> bool:
        return bool(self._calibrations)

    def add_info(self, info: Any) -> None:
        content = _content(info)
        if self._calibrations and self._calibrations[-1].content == content:
            return
        camera: Camera | str
        try:
            camera = camera_from_info(info, self.topics.info, rectified=self.topics.rectified)
        except SetupError as error:
            camera = str(error)
        self._calibrations.append(_Calibration(stamp_ns(info), content, camera))

    def camera(self, stamp: int) -> Camera:
        """The calibration in force at that time, since an image may wait past a change."""
        if not self._calibrations:
            raise UncalibratedError(
                f"no CameraInfo has come on {self.topics.info}: publish it, or set info_topics"
            )
        earlier = [each for each in self._calibrations if each.since_ns <= stamp]
        while earlier and self._calibrations[0] is not earlier[-1]:
            self._calibrations.popleft()  # Its lens holds megabytes of maps.
        camera = (earlier or self._calibrations)[-1].camera
        if isinstance(camera, str):
            raise SetupError(camera)
        return camera

    def image(self, message: Any, camera: Camera) -> Image:
        """Asked again, it gives the same object, by which a head start knows its work."""
        if not (self._last and self._last[0] is message and self._last[1] is camera):
            stored = image_from_message(message, self.topics.image, camera.size)
            image = DistortedImage(stored, camera.lens) if camera.lens else stored
            self._last = message, camera, image
        return self._last[2]


def _content(info: Any) -> object:
    roi = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
    sizes = info.width, info.height, info.binning_x, info.binning_y
    matrices = [bytes(matrix) for matrix in (info.k, info.d, info.r, info.p)]
    return info.header.frame_id, info.distortion_model, sizes, roi, matrices
