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
    name: str
    projection: Projection
    base_from_camera: Transform
    """The mounting that TF reports."""


def cameras_of(settings: DriveSettings) -> list[SimulatedCamera]:
    """Return the cameras of the bag that the settings name, or else their own ring of cameras."""
    if settings.rig:
        return _recorded(Path(settings.rig).expanduser())
    size, intrinsics = (settings.width, settings.height), settings.intrinsics
    lens = None
    if settings.fisheye or settings.distortion:
        flat_intrinsics = tuple(intrinsics.ravel().tolist())
        lens = Lens(size, flat_intrinsics, settings.distortion_coefficients, settings.fisheye)
    projection = Projection(size, intrinsics, lens)
    return [
        SimulatedCamera(name, projection, settings.base_from_camera(camera))
        for camera, name in enumerate(settings.camera_names)
    ]


def _recorded(path: Path) -> list[SimulatedCamera]:
    with Bag(path) as bag:
        frames = RigRecording(bag, RigSettings())
        base_frame = frames.first_whole().frame_id
        # A rig that stands still has no motion between its exposures mixed into its mountings.
        whole = RigRecording(bag, RigSettings(odom_frame=base_frame)).first_whole()
    names = camera_names([topics.image for topics in frames.cameras])
    views = whole.grounded().present.values()
    cameras = [
        SimulatedCamera(name, view.projection, view.base_from_camera)
        for name, view in zip(names, views, strict=True)
    ]
    for camera in cameras:
        if camera.base_from_camera[2, 3] <= 0:
            raise PerceptionError(
                f"{path}: {camera.name} is at or under the ground, as TF has no base_footprint"
            )
    return cameras
