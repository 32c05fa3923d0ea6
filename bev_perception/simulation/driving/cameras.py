"""The cameras of a simulated rig, made from settings or read from a bag."""

from dataclasses import dataclass
from pathlib import Path

from bev_perception.arrays import Transform
from bev_perception.bags.reader import Bag
from bev_perception.errors import PerceptionError
from bev_perception.recordings.rig import RigRecording
from bev_perception.sensors.cameras.lens import Lens
from bev_perception.sensors.cameras.projection import Projection
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.topics import camera_names
from bev_perception.simulation.driving.settings import DriveSettings


@dataclass(frozen=True)
class SimulatedCamera:
    """One camera of a simulated rig."""

    name: str
    projection: Projection
    base_from_camera: Transform
    """The mounting that TF reports."""


def simulated_cameras(settings: DriveSettings) -> list[SimulatedCamera]:
    """Return the cameras of the bag that the settings name, or else their own ring of cameras."""
    if settings.rig:
        return _read_cameras(Path(settings.rig).expanduser())
    projection = _projection_of(settings)
    return [
        SimulatedCamera(name, projection, settings.base_from_camera(camera))
        for camera, name in enumerate(settings.camera_names)
    ]


def _projection_of(settings: DriveSettings) -> Projection:
    size = settings.width, settings.height
    intrinsics = settings.intrinsics
    lens = None
    if settings.fisheye or settings.distortion:
        flat_intrinsics = tuple(intrinsics.ravel().tolist())
        lens = Lens(size, flat_intrinsics, settings.distortion_coefficients, settings.fisheye)
    return Projection(size, intrinsics, lens)


def _read_cameras(path: Path) -> list[SimulatedCamera]:
    """Return a bag's cameras, as they are mounted above the ground."""
    with Bag(path) as bag:
        recording = RigRecording(bag, RigSettings())
        base_frame = recording.first_whole().frame_id
        # A rig that stands still has no motion between its exposures mixed into its mountings.
        standing_still = RigSettings(odom_frame=base_frame)
        frame = RigRecording(bag, standing_still).first_whole()

    names = camera_names([topics.image for topics in recording.cameras])
    views = frame.grounded().present.values()
    cameras = [
        SimulatedCamera(name, view.projection, view.base_from_camera)
        for name, view in zip(names, views, strict=True)
    ]
    for camera in cameras:
        height = camera.base_from_camera[2, 3]
        if height <= 0:
            raise PerceptionError(
                f"{path}: {camera.name} is at or under the ground, as TF has no base_footprint"
            )
    return cameras
