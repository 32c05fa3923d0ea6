"""Runs the image stage for each camera as its image arrives, so a set waits only for its last."""

from collections.abc import Mapping

import numpy as np

from bev_perception.bevdet.image_stage import ImageStage
from bev_perception.bevdet.views.framing import NetworkView
from bev_perception.compute.program import Program
from bev_perception.engines.engine import Engine
from bev_perception.sensors.frame import View


class HeadStart:
    def __init__(self, engine: Engine, single: ImageStage, rig: ImageStage) -> None:
        """It runs `single`, and fills the outputs of `rig`."""
        self._gpu, self._single, self._rig = engine.gpu, single, rig
        self._begun: dict[int, View] = {}

    def begin(self, views: Mapping[int, NetworkView]) -> None:
        for of_one_camera in self._remaining(views):
            self._wait()
            uploaded = self._rig.upload(of_one_camera)
            for index, (place, view) in enumerate(of_one_camera.items()):
                if index:
                    self._wait()
                self._single.launch(uploaded.only(place))
                for row, rows in zip(self._single.outputs, self._rig.outputs, strict=True):
                    Program.copy(row, rows, place)
                self._begun[place] = view.source

    def finish(self, views: Mapping[int, NetworkView]) -> bool:
        """False if so many remain that one batch of all is quicker. Either way, it starts anew."""
        worthwhile = bool(self._begun) and len(self._remaining(views)) <= 1
        if worthwhile:
            self.begin(views)
        elif self._begun:
            self._wait()  # An upload may still be reading the memory that the batch will fill.
        self._begun = {}
        return worthwhile

    def _remaining(self, views: Mapping[int, NetworkView]) -> list[dict[int, NetworkView]]:
        """Return the views that are still to do, grouped by camera."""
        groups: dict[int, dict[int, NetworkView]] = {}
        for place, view in views.items():
            if not _same(view.source, self._begun.get(place)):
                groups.setdefault(view.camera, {})[place] = view
        return list(groups.values())

    def _wait(self) -> None:
        if self._gpu:
            self._gpu.activate()
            self._gpu.wait()


def _same(a: View, b: View | None) -> bool:
    return (
        b is not None
        and a.image is b.image
        and a.mask is b.mask
        and np.array_equal(a.intrinsics, b.intrinsics)
        and np.array_equal(a.base_from_camera, b.base_from_camera)
    )
