"""From the images of the network's views to their depth logits and context."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.framing import NetworkView
from bev_perception.bevdet.geometry import CAMERA_DESCRIPTOR_SIZE, RigGeometry
from bev_perception.engines.engine import Engine, add_stage
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.ops.preprocess import Preprocess
from bev_perception.ops.program import Program


class Staged(NamedTuple):
    """Each has a row for every place in the batch."""

    images: Array
    descriptors: Array

    def only(self, place: int) -> "Staged":
        return Staged(self.images[place, None], self.descriptors[place, None])


class ImageStage:
    def __init__(
        self, model: ModelFolder, config: BevDetConfig, engine: Engine, places: int
    ) -> None:
        self._config, self.program = config, (program := Program(engine.gpu))
        self._descriptors = program.input((places, CAMERA_DESCRIPTOR_SIZE), np.float32)
        self._preprocess = Preprocess(
            program, places, config.input_size, config.bgr_mean, config.bgr_std, reprojects=True
        )
        self.inputs = {"images": self._preprocess.output}
        if config.camera_aware:
            self.inputs["descriptors"] = self._descriptors.buffer
        self.outputs = add_stage(program, engine, model.stage("image"), **self.inputs)
        program.prepare()

    def stage(self, views: Mapping[int, NetworkView], bank: int = 0) -> Staged:
        """By place. See `Preprocess.stage`."""
        cuts = {place: (view.source.image, view.cut) for place, view in views.items()}
        images = self._preprocess.stage(cuts, bank)  # The GPU works on them from here on.
        descriptors = np.zeros_like(self._descriptors.host)
        descriptors[list(views)] = RigGeometry(views.values(), self._config).descriptors()
        return Staged(images, descriptors)

    def launch(self, staged: Staged) -> None:
        """Wait for the GPU before the next."""
        self._preprocess.load(staged.images)
        self._descriptors.host[:] = staged.descriptors
        self.program.launch()
