"""A BOP folder, to be replayed like a bag."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from bev_perception.datasets.bop import RATE, image_ids, read_image, true_poses
from bev_perception.results.poses.objects import RigidObject
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.ledger import Ledger
from bev_perception.sensors.rgbd import RgbdFrame


class BopRecording:
    """A `Recording`."""

    def __init__(self, path: Path, scenes: list[Path]) -> None:
        self._images = [(scene, image) for scene in scenes for image in image_ids(scene)]
        self.name, self.ledger, self.expected = str(path), Ledger(2), len(self._images)
        self.rate = float(RATE)

    def frames(
        self, objects: Mapping[int, RigidObject] | None
    ) -> Iterator[tuple[RgbdFrame, list[Pose] | None]]:
        for scene, image in self._images:
            self.ledger.receive_set()
            yield read_image(scene, image), true_poses(scene, image, objects) if objects else None
