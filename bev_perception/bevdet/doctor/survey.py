"""What `doctor` checks of a rig beyond its images: the mountings, the odometry and the views."""

from collections.abc import Iterator
from math import degrees
from pathlib import Path
from typing import Any

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.doctor.views_picture import save_views
from bev_perception.bevdet.pipeline import without_known_tilt
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.bevdet.views.framing import Framing
from bev_perception.bevdet.views.rig_fit import UnfitError, require_usable
from bev_perception.errors import PerceptionError
from bev_perception.recordings.motion import transform_topics
from bev_perception.recordings.rig import RigRecording
from bev_perception.recordings.survey import Finding, Survey
from bev_perception.sensors.body import Body
from bev_perception.sensors.frame import Frame, View
from bev_perception.sensors.topics import enclosing_namespaces
from bev_perception.sensors.transforms import heading

_SQUARE_TOLERANCE = 0.05
"""The share by which the two focal lengths of a camera with square pixels may differ."""


class RigSurvey(Survey[Frame]):
    """The survey of a rig. Without a model's configuration, it leaves the views out."""

    recording: RigRecording

    def __init__(
        self, recording: RigRecording, settings: BevDetSettings, config: BevDetConfig | None
    ) -> None:
        self._settings = settings
        self._config = config
        self._framing = Framing(config, len(recording.cameras)) if config else None
        self._body = Body(settings, len(recording.cameras))
        self._views: dict[int, View] = {}
        """The last view of each camera, with its base on the ground."""
        self._base_frame = ""
        self._odom_frame = ""
        super().__init__(recording)

    def findings(self) -> Iterator[Finding]:
        yield from super().findings()
        for camera, view in sorted(self._views.items()):
            if doubt := _doubt_about_pixels(view):
                yield Finding("warn", self.recording.cameras[camera].info, doubt)
        if self._odom_frame:
            yield Finding("ok", "TF", f"{self._base_frame} moves in {self._odom_frame}")
        else:
            cause = self.recording.assembler.tf_state
            yield Finding("warn", "TF", f"velocities will be unknown: {cause}")
        cameras = self.recording.cameras
        heard = enclosing_namespaces([camera.image for camera in cameras])
        for topic in transform_topics(self.recording.source, cameras):
            namespace, _, name = topic.rpartition("/")
            if namespace not in heard:
                remedy = f"remap the node's /{name} to it"
                yield Finding("warn", "TF", f"{topic} is in a namespace: {remedy}")

    def parameters(self) -> dict[str, Any]:
        parameters = super().parameters() | {"base_frame": self._base_frame}
        if self._odom_frame:
            parameters["odom_frame"] = self._odom_frame
        return parameters

    def save_views(self, path: Path) -> None:
        """Draw the views of every camera that is above the ground, even if the model refuses it."""
        assert self._config
        assert self._framing
        usable = {camera: view for camera, view in self._views.items() if not _fault(view)}
        if not usable:
            first = self._views[min(self._views)]
            raise PerceptionError(f"there is no view to save: {_fault(first)}")
        names = [camera.image for camera in self.recording.cameras]
        views = self._framing.views(usable, allow_untrained_rig=True)
        save_views(path, list(views.values()), names, self._config)

    def _observe(self, frame: Frame, cameras: list[int]) -> None:
        self._base_frame = frame.frame_id
        if frame.odom_frame_id:
            self._odom_frame = frame.odom_frame_id
        if self._config:
            frame = without_known_tilt(frame, self._config)
        views = self._body.masked(frame).grounded().present
        self._views |= {camera: views[camera] for camera in cameras}

    def _describe_camera(self, camera: int) -> Finding:
        _, topic, text = super()._describe_camera(camera)
        view = self._views[camera]
        if cause := _fault(view):
            return Finding("FAIL", topic, cause)
        text += f", {_describe_mounting(view)}"
        if not self._framing:
            return Finding("ok", topic, text)
        plan = self._framing.plan(camera, view)
        views = "1 view" if len(plan.yaws) == 1 else f"{len(plan.yaws)} views"
        text += f", {plan.share_in_use:.0%} of its field in use as {views}"
        if cause := plan.misfit(view):
            allowed = self._settings.allow_untrained_rig
            return Finding("warn" if allowed else "FAIL", topic, f"{text}; {cause}")
        return Finding("ok", topic, text)


def _describe_mounting(view: View) -> str:
    """Describe a camera's lens, field of view, heading and height."""
    projection = view.projection
    if projection.equidistant:
        lens = "fisheye"
    elif projection.lens:
        lens = "distorted"
    else:
        lens = "pinhole"
    facing = round(degrees(heading(view.base_from_camera)))
    height = view.base_from_camera[2, 3]
    return (
        f"{lens}, {degrees(projection.field_of_view):.0f}° wide, "
        f"facing {facing}°, {height:.2f} m above the ground"
    )


def _doubt_about_pixels(view: View) -> str | None:
    """Say so if the pixels are not square. They can be oblong, so the node cannot refuse that."""
    focal_x, focal_y, _ = view.intrinsics.diagonal()
    if abs(focal_y / focal_x - 1) <= _SQUARE_TOLERANCE:
        return None
    return (
        f"the focal lengths are {focal_x:.0f} across and {focal_y:.0f} down, so the pixels are not "
        "square: unless the images are stretched or unevenly binned, correct the calibration"
    )


def _fault(view: View) -> str | None:
    """Say why no model can read the view, if that is so."""
    try:
        require_usable(view)
    except UnfitError as error:
        return str(error)
    return None
