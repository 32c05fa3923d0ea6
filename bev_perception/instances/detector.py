"""A 2D model, from images of any sizes to their instances."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from bev_perception.compute.program import Program
from bev_perception.engines.engine import Engine, EngineName, check_stage, with_engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import ImageError
from bev_perception.instances.config import BGR_MEAN, BGR_STD, read_config
from bev_perception.instances.faster_rcnn import FasterRcnn
from bev_perception.instances.settings import SCORE_THRESHOLD, Options
from bev_perception.instances.solo import Solo
from bev_perception.ops.images.preprocess import Preprocess
from bev_perception.results.instances.instances import Instances
from bev_perception.sensors.image import Image
from bev_perception.validation import validated

LARGEST_BATCH = 8
_SHAPES_KEPT = 8


class InstanceDetector:
    """Use it from one thread at a time. An image's result does not depend on the others."""

    @classmethod
    def load(
        cls, model: Path | str, cameras: int = 1, engine: str = "auto", **options: object
    ) -> "InstanceDetector":
        """`options` are the fields of `Options`."""
        folder, chosen = ModelFolder(model), validated(Options, options, "options")
        read_config(folder)  # Its faults are no engine's.
        return with_engine(EngineName(engine), lambda each: cls(folder, each, cameras, chosen))

    def __init__(self, model: ModelFolder, engine: Engine, cameras: int, options: Options) -> None:
        self.config, self.engine, self._model = read_config(model), engine, model
        self._options, self.batch = options, min(cameras, LARGEST_BATCH) if engine.gpu else 1
        for name in model.metadata.stages:
            check_stage(self._program(), engine, model.stage(name))
        self.built = lru_cache(max(_SHAPES_KEPT, cameras + 1))(self._build)
        """For a size of image and of batch. The first call with each builds its engines."""

    def detect(
        self, images: Sequence[Image], score_threshold: float = SCORE_THRESHOLD
    ) -> list[Instances]:
        """Raises ImageError with the index of an image that cannot be decoded."""
        if self.engine.gpu:
            self.engine.gpu.activate()
        by_size = defaultdict(list)
        results: dict[int, Instances] = {}
        for index, image in enumerate(images):
            by_size[image.size].append(index)
        for waiting in by_size.values():
            while waiting:
                batch = self.batch if 2 * len(waiting) > self.batch else 1
                taken, waiting = waiting[:batch], waiting[batch:]
                try:
                    found = self.detect_batch([images[i] for i in taken], batch, score_threshold)
                except ImageError as error:
                    raise ImageError(taken[error.camera], error.cause) from None
                results |= dict(zip(taken, found, strict=True))
        return [results[index] for index in range(len(images))]

    def detect_batch(
        self, images: Sequence[Image], batch: int, threshold: float
    ) -> list[Instances]:
        """Of images of one size, and no more than the batch."""
        (preprocess, network), crop = (
            self.built(images[0].size, batch),
            self.config.crop(images[0].size),
        )
        preprocess.load(
            preprocess.upload({slot: (image, crop) for slot, image in enumerate(images)})
        )
        return network.run(len(images), threshold)

    def _build(self, size: tuple[int, int], batch: int) -> tuple[Preprocess, Solo | FasterRcnn]:
        program, crop = self._program(), self.config.crop(size)
        preprocess = Preprocess(program, batch, crop.size, BGR_MEAN, BGR_STD, crop.filter)
        kind = Solo if self.config.architecture == "solov2" else FasterRcnn
        given = program, self.engine, self._model, self.config, self._options
        return preprocess, kind(*given, crop, preprocess.output)

    def _program(self) -> Program:
        return Program(self.engine.gpu, full_precision=self._options.precision == "fp32")
