"""Runs the first seconds of a rig through the node's own input code, and says what it finds."""

from collections import deque
from collections.abc import Iterator
from math import degrees
from pathlib import Path
from typing import Any

from bev_perception.bags.source import Source, transform_topics
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.doctor.views_picture import save_views
from bev_perception.bevdet.pipeline import without_known_tilt
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.bevdet.views.framing import network_views
from bev_perception.bevdet.views.rig_fit import UnfitError, misfit, require_usable
from bev_perception.bevdet.views.view_plan import ViewPlan
from bev_perception.doctor.finding import Finding
from bev_perception.errors import InputError, PerceptionError
from bev_perception.recordings.faults import final_problems
from bev_perception.recordings.rig import RigRecording
from bev_perception.ros.dds import SEGMENT_BYTES
from bev_perception.sensors.body import Body
from bev_perception.sensors.frame import Frame, View
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.topics import COMPRESSED, sibling_info_topic
from bev_perception.sensors.transforms import heading

_SURVEYED = 5 * SECOND
_LOSSY = 0.1


class Survey:
    def __init__(
        self, source: Source, settings: BevDetSettings, config: BevDetConfig | None
    ) -> None:
        """Raises if the rig cannot work."""
        self._source, self._settings, self._config = source, settings, config
        self._frames = RigRecording(source, settings)
        self._rig = self._frames.rig
        self._body = Body(settings, len(self._rig.topics))
        self._views: dict[int, View] = {}
        """The last of each camera, with its base on the ground."""
        self._odom_frame = ""
        last = deque(self._first_frames(), maxlen=1)
        self._problems = final_problems(source, self._rig.ledger)
        self._frame = last[0]

    def findings(self) -> Iterator[Finding]:
        yield from map(self._camera, range(len(self._rig.topics)))
        sets = self._rig.ledger.sets()
        skew = f"{sets.published} were made, the last with {self._rig.skew_ns / 1e6:.0f} ms of skew"
        yield Finding("ok", "Sets", skew)
        yield Finding("ok" if self._odom_frame else "warn", "TF", self._odometry())
        for problem in self._problems:
            yield Finding("warn", "Input", problem)
        yield from self._transport()

    def view_count(self) -> int:
        """Return how many views the model's network is given of this rig."""
        return len(network_views(self._views, self._config)) if self._config else 0

    def save_views(self, path: Path) -> None:
        """Draw the views of every camera that is above the ground, even if the model refuses it."""
        assert self._config
        usable = {camera: view for camera, view in self._views.items() if not _fault(view)}
        if not usable:
            raise PerceptionError(
                f"there is no view to save: {_fault(self._views[min(self._views)])}"
            )
        names = [topics.image for topics in self._rig.topics]
        save_views(path, network_views(usable, self._config), names, self._config)

    def parameters(self) -> dict[str, Any]:
        cameras, base = self._rig.topics, self._frame.frame_id
        found: dict[str, Any] = {"image_topics": [c.image for c in cameras], "base_frame": base}
        if any(camera.info != sibling_info_topic(camera.image) for camera in cameras):
            found["info_topics"] = [camera.info for camera in cameras]
        if self._odom_frame:
            found["odom_frame"] = self._odom_frame
        return found

    def _first_frames(self) -> Iterator[Frame]:
        start = None
        for frame in self._frames:
            start = frame.stamp_ns if start is None else start
            seen = without_known_tilt(frame, self._config) if self._config else frame
            for camera, view in self._body.masked(seen).grounded().present.items():
                try:
                    if camera not in self._views:
                        view.image.decoded()
                    self._views[camera] = view
                except InputError as error:
                    self._rig.ledger.drop_image(camera, error)
                    frame = frame.without(camera)
            if frame.present:
                self._rig.ledger.publish_set(list(frame.present))
                self._odom_frame = frame.odom_frame_id or self._odom_frame
                yield frame
            else:
                self._rig.ledger.drop_set("no camera gave a usable image")
            if abs(frame.stamp_ns - start) > _SURVEYED:
                return

    def _camera(self, camera: int) -> Finding:
        topics, view = self._rig.topics[camera], self._views.get(camera)
        if view is None:
            fault = self._rig.ledger.cameras[camera].fault
            return Finding("FAIL", topics.image, str(fault or "none of its images joined a set"))
        if cause := _fault(view):
            return Finding("FAIL", topics.image, cause)
        (width, height), mount, projection = view.image.size, view.base_from_camera, view.projection
        lens = (
            "fisheye" if projection.equidistant else "distorted" if projection.lens else "pinhole"
        )
        text = (
            f"{width}x{height} at {self._source.rate(topics.image):.1f} Hz, {lens}, "
            f"{degrees(projection.field_of_view):.0f}° wide, "
            f"facing {round(degrees(heading(mount)))}°, {mount[2, 3]:.2f} m above the ground"
        )
        if not self._config:
            return Finding("ok", topics.image, text)
        plan = ViewPlan(view, self._config)
        views = "1 view" if len(plan.yaws) == 1 else f"{len(plan.yaws)} views"
        text += f", {plan.share_in_use:.0%} of its field in use as {views}"
        if self._config.rig and (cause := misfit(view, plan)):
            allowed = self._settings.allow_untrained_rig
            return Finding("warn" if allowed else "FAIL", topics.image, f"{text}; {cause}")
        return Finding("ok", topics.image, text)

    def _odometry(self) -> str:
        if not self._odom_frame:
            return f"velocities will be unknown: {self._rig.tf_state}"
        return f"{self._frame.frame_id} moves in {self._odom_frame}"

    def _transport(self) -> Iterator[Finding]:
        source, set_bytes = self._source, 0
        for topics in self._rig.topics:
            set_bytes += len(next(source.messages([topics.image]))[1].data)
            images, infos = source.count(topics.image), source.count(topics.info)
            if images + 1 < (1 - _LOSSY) * infos:
                loss = f"{images} images came with {infos} CameraInfos: is DDS losing them?"
                yield Finding("warn", topics.image, loss)
        if set_bytes > SEGMENT_BYTES:
            remedy = f"raise segment_size in a copy of the profile, or use {COMPRESSED} topics"
            yield Finding("warn", "DDS", f"a set holds {set_bytes >> 20} MiB: {remedy}")
        for topic in transform_topics(source):
            if topic.count("/") > 1:
                remedy = f"remap the node's /{topic.rpartition('/')[2]} to it"
                yield Finding("warn", "TF", f"{topic} is in a namespace: {remedy}")


def _fault(view: View) -> str | None:
    try:
        require_usable(view)
    except UnfitError as error:
        return str(error)
    return None
