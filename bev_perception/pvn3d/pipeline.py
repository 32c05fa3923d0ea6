"""What the node and replay both do with RGB-D frames: estimate, number and account."""

from time import perf_counter
from typing import NamedTuple

from bev_perception.errors import ImageError
from bev_perception.pvn3d.estimator import Estimator, Inputs
from bev_perception.pvn3d.settings import PoseSettings
from bev_perception.results.poses.poses import Poses
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.tracking.numbering import Numbering


class Prepared(NamedTuple):
    inputs: Inputs
    seconds: float


class Outcome(NamedTuple):
    frame: RgbdFrame
    poses: Poses
    seconds: float


def load_estimator(settings: PoseSettings) -> Estimator:
    exact = settings.precision == "fp32"
    return Estimator.load(
        settings.model, settings.engine, full_precision=exact, refine=settings.refine
    )


class Pipeline:
    def __init__(self, estimator: Estimator, ledger: Ledger) -> None:
        self.estimator, self._ledger, self._numbering = estimator, ledger, Numbering()

    def prepare(self, frame: RgbdFrame, bank: int = 0) -> Prepared | None:
        """None if it cannot be decoded, which is entered in the ledger."""
        start = perf_counter()
        try:
            return Prepared(self.estimator.prepare(frame, bank), perf_counter() - start)
        except ImageError as error:
            self._ledger.drop_image(error.camera, error.cause)
            self._ledger.drop_set("its colour or depth was unusable")
            return None

    def infer(self, prepared: Prepared, settings: PoseSettings) -> Outcome:
        start, (inputs, seconds) = perf_counter(), prepared
        found = self.estimator.infer(inputs, settings.score_threshold, settings.min_points)
        self._ledger.publish_set(list(range(len(self._ledger.cameras))))
        return Outcome(inputs.frame, self._numbering(found), seconds + perf_counter() - start)
