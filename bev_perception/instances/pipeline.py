"""What the node and replay both do with images: detect, classify and account."""

from collections.abc import Sequence

from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import ImageError
from bev_perception.instances.classifier import Classifier
from bev_perception.instances.config import read_config
from bev_perception.instances.detector import InstanceDetector
from bev_perception.instances.settings import InstanceSettings, NetworkSettings
from bev_perception.results.instances.instances import Instances
from bev_perception.results.instances.outputs import InstanceResult
from bev_perception.seam.pipeline import Pipeline, Work
from bev_perception.sensors.assembly.images import CameraImage


class InstancePipeline(Pipeline[InstanceSettings, CameraImage, InstanceResult]):
    """A 2D detector, and the user's classifier if there is one."""

    def __init__(self, settings: InstanceSettings, cameras: int) -> None:
        self.classifier = None
        if settings.classifier:
            classes = read_config(ModelFolder(settings.model)).classes
            self.classifier = Classifier(settings, classes)
        options = settings.model_dump(include=set(NetworkSettings.model_fields))
        self.detector = InstanceDetector.load(settings.model, cameras, settings.engine, **options)
        self.engine = self.detector.engine

    def prepare(
        self, frames: Sequence[CameraImage], settings: InstanceSettings
    ) -> Work[InstanceResult]:
        """Leave the upload to the launch, which may take several batches in turn."""
        return _InstanceWork(self, frames, settings.score_threshold)

    def build_for(self, image_size: tuple[int, int]) -> None:
        for batch in {1, self.detector.batch}:
            self.detector.programs_for(image_size, batch)


class _InstanceWork(Work[InstanceResult]):
    def __init__(
        self, pipeline: InstancePipeline, frames: Sequence[CameraImage], threshold: float
    ) -> None:
        self._pipeline = pipeline
        self._frames = list(frames)
        self._threshold = threshold
        self._found: list[Instances] = []

    def launch(self) -> None:
        """Detect in each image. One that cannot be decoded is left out, and counted."""
        ledger = self._pipeline.ledger
        while self._frames:
            images = [frame.image for frame in self._frames]
            try:
                self._found = self._pipeline.detector.detect(images, self._threshold)
            except ImageError as error:
                unusable = self._frames.pop(error.camera)
                ledger.drop_image(unusable.camera, error.cause)
                ledger.drop_set("its image was unusable")
            else:
                return

    def finish(self) -> list[InstanceResult]:
        ledger = self._pipeline.ledger
        found = self._found
        if classifier := self._pipeline.classifier:
            found, failures = classifier([frame.image for frame in self._frames], found)
            for failure in failures:
                ledger.note("Crop not classified", failure.error)
        for frame in self._frames:
            ledger.publish_set([frame.camera])
        return list(map(InstanceResult, self._frames, found))
