"""A simulated drive as the messages that a vehicle would record."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil, radians
from operator import itemgetter

import cv2
import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.messages import sensors
from bev_perception.messages.kinds import TRUTH_NAMESPACE
from bev_perception.messages.sensors import Entry
from bev_perception.messages.typestore import blank
from bev_perception.results.boxes.detections import Box, Detections
from bev_perception.results.boxes.messages import detected_objects, detection_array
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import inverse, pitched_down
from bev_perception.simulation.driving.cameras import SimulatedCamera, simulated_cameras
from bev_perception.simulation.driving.kinds import CLASSES
from bev_perception.simulation.driving.photograph import Photographer
from bev_perception.simulation.driving.renderer import Renderer
from bev_perception.simulation.driving.settings import DriveSettings
from bev_perception.simulation.driving.world import World

START_NS = 1_700_000_000 * SECOND
"""The stamp at which a drive starts by default."""
_LEAST_SOLID_ANGLE = 2.05e-4
"""The solid angle from which an object is labelled. It is 46 pixels of the default camera."""
_LABEL_RANGE_METRES = 50
_ODOMETRY_DELAY_NS = 2 * SECOND // 1000
"""The time by which the vehicle's pose is recorded later than the image of the same stamp."""
_JPEG_QUALITY = 90


class Drive:
    """A simulated drive. Iterate over it for the messages of each set of images, in order."""

    def __init__(
        self,
        settings: DriveSettings,
        start_ns: int = START_NS,
        cameras: Sequence[SimulatedCamera] = (),
    ) -> None:
        """Make the drive's world. Any `cameras` take the place of those of the settings."""
        self._cameras = cameras or simulated_cameras(settings)
        self._settings = settings
        self._start_ns = start_ns
        self.world = World(settings)
        self._photographer = Photographer(Renderer(self.world, settings.seed))

    def __len__(self) -> int:
        """Return the number of sets."""
        # The margin keeps a rounding error in the product from adding a set.
        return ceil(self._settings.seconds * self._settings.rate - 1e-9)

    def __iter__(self) -> Iterator[list[Entry]]:
        for index in range(len(self)):
            seconds = index / self._settings.rate
            entries = sorted(self._record_set(seconds), key=itemgetter(0))
            if index == 0:
                entries.insert(0, self._mountings())
            yield entries

    def _mountings(self) -> Entry:
        """Return the /tf_static message that places every camera on the vehicle."""
        mountings = [
            sensors.transform(
                self._start_ns, "base_link", _optical_frame(camera), camera.base_from_camera
            )
            for camera in self._cameras
        ]
        return self._start_ns, "/tf_static", sensors.tf(*mountings)

    def _record_set(self, first_exposure: float) -> Iterator[Entry]:
        """Yield the images, odometry and ground truth of the set that starts at this second."""
        # Each actor counts with the camera that shows the most of it.
        solid_angles = np.zeros(len(self.world.actors))
        for index, camera in enumerate(self._cameras):
            seconds = first_exposure + self._settings.exposure_delay(index, len(self._cameras))
            odom_from_base = self.world.odom_from_base(seconds)
            rgb, solid_angles_here = self._photograph(camera, seconds, odom_from_base)
            solid_angles = np.maximum(solid_angles, solid_angles_here)

            stamp = self._stamp(seconds)
            yield from _camera_messages(camera, stamp, rgb)
            odometry = sensors.transform(stamp, "odom", "base_link", odom_from_base)
            yield stamp + _ODOMETRY_DELAY_NS, "/tf", sensors.tf(odometry)

        truth = self._truth(first_exposure, solid_angles)
        yield truth.stamp_ns, f"{TRUTH_NAMESPACE}/detections", detection_array(truth, blank)
        yield truth.stamp_ns, f"{TRUTH_NAMESPACE}/objects", detected_objects(truth, blank)

    def _photograph(
        self, camera: SimulatedCamera, seconds: float, odom_from_base: Transform
    ) -> tuple[Array, Array]:
        """Return a camera's RGB image, and roughly the solid angle that each actor fills in it."""
        pitch_error = radians(self._settings.pitch_error)
        odom_from_camera = odom_from_base @ pitched_down(camera.base_from_camera, pitch_error)
        rgb, pixel_counts = self._photographer.take(seconds, camera.projection, odom_from_camera)
        pixels_per_steradian = camera.projection.intrinsics.diagonal().prod()
        return rgb, pixel_counts / pixels_per_steradian

    def _truth(self, seconds: float, solid_angles: Array) -> Detections:
        """Return the boxes, in the base frame, of the actors that are visible and in range."""
        poses = self.world.poses(seconds)
        velocities = self.world.velocities(seconds)
        boxes = []
        for index in np.flatnonzero(solid_angles >= _LEAST_SOLID_ANGLE):
            actor = self.world.actors[index]
            x, y, yaw = poses[index]
            box = Box(
                label=actor.name,
                score=1,
                center=[x, y, actor.size[2] / 2],
                size=actor.size.tolist(),
                yaw=yaw,
                velocity=velocities[index].tolist(),
            )
            boxes.append(box)

        # This leaves out the scenery, which is none of the classes.
        in_odom = Detections.of(self._stamp(seconds), "odom", list(CLASSES), boxes)
        base_from_odom = inverse(self.world.odom_from_base(seconds))
        in_base = in_odom.seen_from("base_link", base_from_odom)
        centres = in_base.array["center"]
        in_range = np.hypot(centres[:, 0], centres[:, 1]) < _LABEL_RANGE_METRES
        return replace(in_base, array=in_base.array[in_range])

    def _stamp(self, seconds: float) -> int:
        return self._start_ns + round(seconds * SECOND)


def _optical_frame(camera: SimulatedCamera) -> str:
    return f"{camera.name}_optical"


def _camera_messages(camera: SimulatedCamera, stamp: int, rgb: Array) -> Iterator[Entry]:
    """Yield the CameraInfo and the JPEG image of one exposure."""
    frame_id = _optical_frame(camera)
    projection = camera.projection
    info = sensors.camera_info(stamp, frame_id, projection.size, projection.intrinsics)
    if projection.lens:
        sensors.write_lens(info, projection.lens)
    yield stamp, f"/{camera.name}/camera_info", info

    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    image = sensors.compressed_image(stamp, frame_id, jpeg.tobytes())
    yield stamp, f"/{camera.name}/image_raw/compressed", image
