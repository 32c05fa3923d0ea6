"""What the node and replay both do with images: detect, classify and account."""

from collections.abc import Sequence
from typing import NamedTuple

from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import ImageError
from bev_perception.instances.classifier import Classifier
from bev_perception.instances.config import read_config
from bev_perception.instances.detector import InstanceDetector
from bev_perception.instances.settings import InstanceSettings, NetworkSettings
from bev_perception.results.instances.instances import Instances
from bev_perception.sensors.assembly.images import CameraImage
from bev_perception.sensors.ledger import Ledger


class Outcome(NamedTuple):
    frame: CameraImage
    instances: Instances


class Pipeline:
    def __init__(self, settings: InstanceSettings, ledger: Ledger) -> None:
        classes = read_config(ModelFolder(settings.model)).classes
        self._classifier = Classifier(settings, classes) if settings.classifier else None
        options = settings.model_dump(include=set(NetworkSettings.model_fields))
        self.detector = InstanceDetector.load(
            settings.model, len(ledger.cameras), settings.engine, **options
        )
        self._ledger = ledger

    def process(self, frames: Sequence[CameraImage], score_threshold: float) -> list[Outcome]:
        """Of those that can be decoded. Each is entered in the ledger."""
        usable = list(frames)
        while True:
            try:
                found = self._instances(usable, score_threshold)
                break
            except ImageError as error:
                self._ledger.drop_image(usable.pop(error.camera).camera, error.cause)
                self._ledger.drop_set("its image was unusable")
        for frame in usable:
            self._ledger.publish_set([frame.camera])
        return list(map(Outcome, usable, found))

    def _instances(self, frames: Sequence[CameraImage], threshold: float) -> list[Instances]:
        images = [frame.image for frame in frames]
        found = self.detector.detect(images, threshold)
        if self._classifier:
            found, failures = self._classifier(images, found)
            for failure in failures:
                self._ledger.note("Crop not classified", failure.error)
        return found
