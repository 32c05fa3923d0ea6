"""From a rig's cameras to the views that the network sees."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from bev_perception.arrays import Array, Transform
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.views.rig_fit import UnfitError, misfit, require_usable
from bev_perception.bevdet.views.view_plan import ViewPlan
from bev_perception.errors import ImageError, InputError
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.images.preprocess import by_image, cut_bgr
from bev_perception.ops.images.reprojection import Reprojection
from bev_perception.sensors.frame import View


class NetworkView(NamedTuple):
    """One input of the network, and the pinhole camera that it seems to come from."""

    camera: int
    source: View
    cut: Crop | Reprojection
    intrinsics: Array
    input_from_image: Array
    base_from_camera: Transform
    told_height: float
    """The height that a camera-aware network is told."""
    depth_scale: float = 1.0
    """A true distance over the network's."""


class Framing:
    """It keeps each camera's plan, and the places of its views in the network's batch."""

    def __init__(self, config: BevDetConfig, cameras: int) -> None:
        self._config = config
        self._plans: dict[int, ViewPlan] = {}
        # A camera's first view has the camera's own place, and further views follow them all.
        self._places = {(camera, 0): camera for camera in range(cameras)}

    @property
    def places(self) -> int:
        """How many the batch must have for all the views that there have been."""
        return len(self._places)

    def views(
        self, cameras: Mapping[int, View], *, allow_untrained_rig: bool = False
    ) -> dict[int, NetworkView]:
        """Return the views by their place. A camera that is refused raises ImageError."""
        views = {}
        for camera, view in cameras.items():
            try:
                plan = self.plan(camera, view)
                if self._config.rig and not allow_untrained_rig and (cause := misfit(view, plan)):
                    raise UnfitError(cause)
            except InputError as error:
                raise ImageError(camera, error) from error
            for index, framed in enumerate(_framed(camera, view, plan)):
                views[self._places.setdefault((camera, index), self.places)] = framed
        return views

    def plan(self, camera: int, view: View) -> ViewPlan:
        require_usable(view)
        if camera not in self._plans or not self._plans[camera].holds_for(view):
            self._plans[camera] = ViewPlan(view, self._config)
        return self._plans[camera]


def network_views(cameras: Mapping[int, View], config: BevDetConfig) -> list[NetworkView]:
    """Return the views of a single frame, whether or not the model serves its cameras."""
    framing = Framing(config, max(cameras) + 1)
    return list(framing.views(cameras, allow_untrained_rig=True).values())


def view_images(views: Iterable[NetworkView], config: BevDetConfig) -> list[Array]:
    """Return each view's bytes [row, column, BGR], made on the CPU."""
    cuts = {index: (view.source.image, view.cut) for index, view in enumerate(views)}
    groups = ([cuts[index] for index in group] for group in by_image(cuts).values())
    return [image for group in groups for image in cut_bgr(group, config.bgr_mean)]


def _framed(camera: int, view: View, plan: ViewPlan) -> list[NetworkView]:
    pose, height = view.base_from_camera, float(view.base_from_camera[2, 3])
    if plan.is_plain(view):
        crop = plan.crop
        return [
            NetworkView(camera, view, crop, view.intrinsics, crop.input_from_image, pose, height)
        ]
    told_height = plan.learned_height(height)
    return [
        NetworkView(
            camera, view, cut, *plan.calibration, pose, told_height, cut.stretch.depth_scale
        )
        for cut, pose in plan.reprojections(view)
    ]
