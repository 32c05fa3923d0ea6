"""Turns a rig's cameras into the views that the network sees, and places them in its batch."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from bev_perception.arrays import Array, Transform
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.views.rig_fit import UnfitError, require_usable
from bev_perception.bevdet.views.view_plan import ViewPlan, plan_views
from bev_perception.errors import ImageError, InputError
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.images.preprocess import cut_bgr, places_by_image
from bev_perception.ops.images.reprojection import Reprojection
from bev_perception.sensors.frame import View


class NetworkView(NamedTuple):
    """One input of the network, and the pinhole camera that it seems to come from."""

    camera: int
    source: View
    """The real camera's image, calibration and pose."""
    cut: Crop | Reprojection
    """The way in which the input is made from the real image."""
    intrinsics: Array
    input_from_image: Array
    base_from_camera: Transform
    told_height: float
    """The height that a camera-aware network is told."""
    depth_scale: float = 1.0
    """The ratio of a true distance to the one that the network sees."""


class Framing:
    """The plan of each camera of a rig, and the places of its views in the network's batch."""

    def __init__(self, config: BevDetConfig, cameras: int) -> None:
        self._config = config
        self._plans: dict[int, ViewPlan] = {}
        self._places = {(camera, 0): camera for camera in range(cameras)}
        """The place of each camera's first, second and further views.

        A camera's first view has the camera's own number, and further views follow them all.
        """

    @property
    def places(self) -> int:
        """The number of places that the batch needs for all the views that there have been."""
        return len(self._places)

    def views(
        self, cameras: Mapping[int, View], *, allow_untrained_rig: bool = False
    ) -> dict[int, NetworkView]:
        """Return the views by their place. A camera that is refused raises ImageError."""
        by_place = {}
        for camera, view in cameras.items():
            try:
                plan = self.plan(camera, view)
                if not allow_untrained_rig:
                    _require_served(view, plan)
            except InputError as error:
                raise ImageError(camera, error) from error
            for index, network_view in enumerate(_views_of_camera(camera, view, plan)):
                place = self._places.setdefault((camera, index), self.places)
                by_place[place] = network_view
        return by_place

    def plan(self, camera: int, view: View) -> ViewPlan:
        """Return a camera's plan, which is made again only if it does not hold for this view."""
        require_usable(view)
        if camera not in self._plans or not self._plans[camera].holds_for(view):
            self._plans[camera] = plan_views(view, self._config)
        return self._plans[camera]


def view_images(views: Iterable[NetworkView], config: BevDetConfig) -> list[Array]:
    """Return each view's bytes [row, column, BGR], made on the CPU."""
    cuts = {index: (view.source.image, view.cut) for index, view in enumerate(views)}
    images = []
    for indices in places_by_image(cuts).values():
        cuts_of_image = [cuts[index] for index in indices]
        images += cut_bgr(cuts_of_image, config.bgr_mean)
    return images


def _require_served(view: View, plan: ViewPlan) -> None:
    if cause := plan.misfit(view):
        raise UnfitError(cause)


def _views_of_camera(camera: int, view: View, plan: ViewPlan) -> list[NetworkView]:
    """Return the camera's crop if that is all that it needs, and otherwise its reprojections."""
    height = float(view.base_from_camera[2, 3])
    if plan.is_plain(view):
        cropped = NetworkView(
            camera,
            source=view,
            cut=plan.crop,
            intrinsics=view.intrinsics,
            input_from_image=plan.crop.input_from_image,
            base_from_camera=view.base_from_camera,
            told_height=height,
        )
        return [cropped]
    told_height = plan.learned_height(height)
    intrinsics, input_from_image = plan.calibration
    return [
        NetworkView(
            camera,
            source=view,
            cut=reprojection,
            intrinsics=intrinsics,
            input_from_image=input_from_image,
            base_from_camera=seeming_pose,
            told_height=told_height,
            depth_scale=reprojection.stretch.depth_scale,
        )
        for reprojection, seeming_pose in plan.reprojections(view)
    ]
