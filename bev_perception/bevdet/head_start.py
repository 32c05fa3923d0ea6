"""Runs the image stage for each camera as its image arrives, so a set waits only for its last."""

from collections.abc import Mapping

import numpy as np

from bev_perception.bevdet.image_stage import ImageStage
from bev_perception.bevdet.views.framing import NetworkView
from bev_perception.compute.program import Program
from bev_perception.engines.engine import Engine
from bev_perception.sensors.frame import View


class HeadStart:
    """An image stage for a single view, which fills the outputs of the stage for the whole rig."""

    def __init__(self, engine: Engine, single: ImageStage, rig: ImageStage) -> None:
        self._gpu = engine.gpu
        self._single = single
        self._rig = rig
        self._begun: dict[int, View] = {}
        """The camera's view that each place's outputs were made from."""

    def begin(self, views: Mapping[int, NetworkView]) -> None:
        """Launch the image stage for each of these views that has not been begun as it is."""
        for camera_views in self._remaining_by_camera(views):
            self._wait()
            uploaded = self._rig.upload(camera_views)
            for index, (place, view) in enumerate(camera_views.items()):
                if index > 0:
                    self._wait()  # The view before may still be reading the stage's inputs.
                self._single.launch(uploaded.only(place))
                self._copy_outputs_to(place)
                self._begun[place] = view.source

    def finish(self, views: Mapping[int, NetworkView]) -> bool:
        """Launch the views that remain of a whole set, and tell whether that was done.

        It is not done if more than one camera remains, since one batch of all is then quicker.
        Either way, the next set starts anew.
        """
        if not self._begun:
            return False
        worthwhile = len(self._remaining_by_camera(views)) <= 1
        if worthwhile:
            self.begin(views)
        else:
            self._wait()  # An upload may still be reading the memory that the batch will fill.
        self._begun = {}
        return worthwhile

    def _remaining_by_camera(
        self, views: Mapping[int, NetworkView]
    ) -> list[dict[int, NetworkView]]:
        """Return the views that are still to do, grouped by camera."""
        groups: dict[int, dict[int, NetworkView]] = {}
        for place, view in views.items():
            begun = self._begun.get(place)
            if begun is None or not _is_same_view(view.source, begun):
                groups.setdefault(view.camera, {})[place] = view
        return list(groups.values())

    def _copy_outputs_to(self, place: int) -> None:
        for source, target in zip(self._single.outputs, self._rig.outputs, strict=True):
            Program.copy(source, target, place)

    def _wait(self) -> None:
        if self._gpu:
            self._gpu.activate()
            self._gpu.wait()


def _is_same_view(one: View, other: View) -> bool:
    return (
        one.image is other.image
        and one.mask is other.mask
        and np.array_equal(one.intrinsics, other.intrinsics)
        and np.array_equal(one.base_from_camera, other.base_from_camera)
    )
