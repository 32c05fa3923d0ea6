"""A simulated drive as the messages that a vehicle would record."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil, radians

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.messages import sensors
from bev_perception.messages.kinds import TRUTH_NAMESPACE
from bev_perception.messages.sensors import Entry
from bev_perception.messages.typestore import blank
from bev_perception.results.boxes.detections import Box, Detections
from bev_perception.results.boxes.messages import detected_objects, detection_array
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import inverse, pitched_down
from bev_perception.simulation.driving.cameras import SimulatedCamera, cameras_of
from bev_perception.simulation.driving.kinds import CLASSES
from bev_perception.simulation.driving.photograph import Photographer
from bev_perception.simulation.driving.renderer import Renderer
from bev_perception.simulation.driving.settings import DriveSettings
from bev_perception.simulation.driving.world import World

START_NS = 1_700_000_000 * SECOND
_LEAST_SHOWN = 2.05e-4
"""The solid angle from which an object is labelled. It is 46 pixels of the default camera."""
_LABEL_RANGE = 50
_MILLISECOND = SECOND // 1000


class Drive:
    def __init__(
        self,
        settings: DriveSettings,
        start_ns: int = START_NS,
        cameras: Sequence[SimulatedCamera] = (),
    ) -> None:
        """Any `cameras` take the place of those that the settings describe."""
        self._cameras = cameras or cameras_of(settings)
        self._settings, self._start_ns = settings, start_ns
        self.world = World(settings)
        self._photographer = Photographer(Renderer(self.world, settings.seed))

    def __len__(self) -> int:
        return ceil(self._settings.seconds * self._settings.rate - 1e-9)

    def __iter__(self) -> Iterator[list[Entry]]:
        """The messages of each set of images, in order."""
        settings = self._settings
        mounts = [
            sensors.transform(
                self._start_ns, "base_link", f"{camera.name}_optical", camera.base_from_camera
            )
            for camera in self._cameras
        ]
        for index in range(len(self)):
            first = [(self._start_ns, "/tf_static", sensors.tf(*mounts))] if index == 0 else []
            yield first + sorted(self._sweep(index / settings.rate), key=lambda entry: entry[0])

    def _sweep(self, start: float) -> Iterator[Entry]:
        settings, shown = self._settings, np.zeros(len(self.world.actors))
        for index, camera in enumerate(self._cameras):
            seconds = start + settings.exposure_delay(index, len(self._cameras))
            name, projection = camera.name, camera.projection
            stamp, frame_id = self._stamp(seconds), f"{name}_optical"
            odom_from_base = self.world.odom_from_base(seconds)
            true_mounting = pitched_down(camera.base_from_camera, radians(settings.pitch_error))
            rgb, pixels = self._photographer.take(
                seconds, projection, odom_from_base @ true_mounting
            )
            shown = np.maximum(shown, pixels / projection.intrinsics.diagonal().prod())
            _, jpeg = cv2.imencode(
                ".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 90]
            )
            info = sensors.camera_info(stamp, frame_id, projection.size, projection.intrinsics)
            if projection.lens:
                sensors.describe_lens(info, projection.lens)
            image = sensors.compressed_image(stamp, frame_id, jpeg.tobytes())
            pose = sensors.transform(stamp, "odom", "base_link", odom_from_base)
            yield stamp, f"/{name}/camera_info", info
            yield stamp, f"/{name}/image_raw/compressed", image
            yield stamp + 2 * _MILLISECOND, "/tf", sensors.tf(pose)
        truth = self._truth(start, shown)
        yield truth.stamp_ns, f"{TRUTH_NAMESPACE}/detections", detection_array(truth, blank)
        yield truth.stamp_ns, f"{TRUTH_NAMESPACE}/objects", detected_objects(truth, blank)

    def _truth(self, seconds: float, shown: Array) -> Detections:
        poses, velocities = self.world.poses(seconds), self.world.velocities(seconds)
        boxes = []
        for index in np.flatnonzero(shown >= _LEAST_SHOWN):
            (name, size, _), (x, y, yaw) = self.world.actors[index], poses[index]
            center, velocity = [x, y, size[2] / 2], velocities[index].tolist()
            boxes.append(Box(name, 1, center, size.tolist(), yaw, velocity))
        in_odom = Detections.of(self._stamp(seconds), "odom", list(CLASSES), boxes)
        truth = in_odom.seen_from("base_link", inverse(self.world.odom_from_base(seconds)))
        near = np.hypot(*truth.array["center"][:, :2].T) < _LABEL_RANGE
        return replace(truth, array=truth.array[near])

    def _stamp(self, seconds: float) -> int:
        return self._start_ns + round(seconds * SECOND)
