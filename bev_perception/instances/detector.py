"""A 2D model, from images of any sizes to their instances."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from bev_perception.compute.program import Program
from bev_perception.engines.engine import Engine, EngineName, check_stage, with_engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import ImageError
from bev_perception.instances.config import BGR_MEAN, BGR_STD, read_config
from bev_perception.instances.faster_rcnn import FasterRcnnPrograms
from bev_perception.instances.settings import SCORE_THRESHOLD, Options
from bev_perception.instances.solov2 import SoloV2Program
from bev_perception.ops.images.preprocess import Preprocess
from bev_perception.results.instances.instances import Instances
from bev_perception.sensors.image import Image
from bev_perception.validation import validated

LARGEST_BATCH = 8
"""The most images that a GPU runs at once."""
_SHAPES_KEPT = 8
"""Programs are kept for at least this many pairs of an image size and a batch size."""


class InstanceDetector:
    """Detects the instances of a model's classes in images.

    Make one with `load`, and use it from one thread at a time. An image's result does not depend on
    the other images.
    """

    @classmethod
    def load(
        cls, model: Path | str, cameras: int = 1, engine: str = "auto", **options: object
    ) -> "InstanceDetector":
        """Load a model folder, for calls of `detect` that usually have `cameras` images.

        `engine` is auto, tensorrt, torch or onnxruntime. `options` are the fields of `Options`:
        `precision`, `proposals`, `matrix_nms` and `keep_masks`.
        """
        folder = ModelFolder(model)
        valid_options = validated(Options, options, "options")
        read_config(folder)  # A faulty configuration must not be blamed on an engine.
        return with_engine(
            EngineName(engine), lambda opened: cls(folder, opened, cameras, valid_options)
        )

    def __init__(self, model: ModelFolder, engine: Engine, cameras: int, options: Options) -> None:
        self.config = read_config(model)
        self.engine = engine
        self.batch = min(cameras, LARGEST_BATCH) if engine.gpu else 1
        """The number of images in a full batch."""
        self._model = model
        self._options = options
        # No image's size is known yet, so the stages are checked at their nominal sizes.
        for name in model.metadata.stages:
            check_stage(self._new_program(), engine, model.stage(name))
        self.programs_for = lru_cache(max(_SHAPES_KEPT, cameras + 1))(self._build)
        """`_build` with a cache. Only the first call for a size of image and of batch is slow."""

    def detect(
        self, images: Sequence[Image], score_threshold: float = SCORE_THRESHOLD
    ) -> list[Instances]:
        """Return the instances that score above the threshold, for each image in order.

        The images may differ in size. Raise `ImageError` with the index of an image that cannot be
        decoded.
        """
        if self.engine.gpu:
            self.engine.gpu.activate()
        results: dict[int, Instances] = {}
        for indices, batch in self._batches(images):
            batch_images = [images[index] for index in indices]
            try:
                batch_results = self.detect_batch(batch_images, batch, score_threshold)
            except ImageError as error:
                raise ImageError(indices[error.camera], error.cause) from None
            results.update(zip(indices, batch_results, strict=True))
        return [results[index] for index in range(len(images))]

    def detect_batch(
        self, images: Sequence[Image], batch: int, threshold: float
    ) -> list[Instances]:
        """Detect in one run of this batch size. The images must fit into it, and be of one size."""
        size = images[0].size
        preprocess, network = self.programs_for(size, batch)
        crop = self.config.crop(size)
        cuts = {place: (image, crop) for place, image in enumerate(images)}
        preprocess.load(preprocess.upload(cuts))
        return network.run(len(images), threshold)

    def _batches(self, images: Sequence[Image]) -> Iterator[tuple[list[int], int]]:
        """Yield the indices of the images that run together, and the size of their batch."""
        indices_by_size = defaultdict(list)
        for index, image in enumerate(images):
            indices_by_size[image.size].append(index)
        for waiting in indices_by_size.values():
            while waiting:
                # Images that would fill no more than half of a batch run one by one.
                batch = self.batch if 2 * len(waiting) > self.batch else 1
                yield waiting[:batch], batch
                waiting = waiting[batch:]

    def _build(
        self, size: tuple[int, int], batch: int
    ) -> tuple[Preprocess, SoloV2Program | FasterRcnnPrograms]:
        """Build the preprocessing and the network for a size of image and of batch."""
        program = self._new_program()
        crop = self.config.crop(size)
        preprocess = Preprocess(program, batch, crop.size, BGR_MEAN, BGR_STD, crop.filter)
        is_solov2 = self.config.architecture == "solov2"
        network_class = SoloV2Program if is_solov2 else FasterRcnnPrograms
        network = network_class(
            program, self.engine, self._model, self.config, self._options, crop, preprocess.output
        )
        return preprocess, network

    def _new_program(self) -> Program:
        return Program(self.engine.gpu, full_precision=self._options.precision == "fp32")
