"""The first program, which turns the views' images into their depth logits and context."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.geometry import CAMERA_DESCRIPTOR_SIZE, RigGeometry
from bev_perception.bevdet.views.framing import NetworkView
from bev_perception.compute.program import Program
from bev_perception.engines.engine import Engine, add_stage
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.ops.images.preprocess import Preprocess


class Uploaded(NamedTuple):
    """The inputs of one launch of the image stage, each with a row for every place."""

    images: Array
    descriptors: Array

    def only(self, place: int) -> "Uploaded":
        """Return the inputs of one place, as a batch of one."""
        return Uploaded(self.images[place, None], self.descriptors[place, None])


class ImageStage:
    """Preprocessing and the image stage, built for a batch with a fixed number of places."""

    def __init__(
        self, model: ModelFolder, config: BevDetConfig, engine: Engine, places: int
    ) -> None:
        program = Program(engine.gpu)
        self.program = program
        self._config = config
        self._descriptors = program.input((places, CAMERA_DESCRIPTOR_SIZE), np.float32)
        self._preprocess = Preprocess(
            program, places, config.input_size, config.bgr_mean, config.bgr_std, reprojects=True
        )
        self.inputs = {"images": self._preprocess.output}
        if config.camera_aware:
            self.inputs["descriptors"] = self._descriptors.buffer
        self.outputs = add_stage(program, engine, model.stage("image"), **self.inputs)
        program.prepare()

    def upload(self, views: Mapping[int, NetworkView], upload_buffer: int = 0) -> Uploaded:
        """Decode and upload the views of these places, as `Preprocess.upload` describes."""
        cuts = {place: (view.source.image, view.cut) for place, view in views.items()}
        images = self._preprocess.upload(cuts, upload_buffer)  # The GPU works on them from here on.
        descriptors = np.zeros_like(self._descriptors.host)
        descriptors[list(views)] = RigGeometry(views.values(), self._config).descriptors()
        return Uploaded(images, descriptors)

    def launch(self, uploaded: Uploaded) -> None:
        """Start the program. Wait for the GPU before launching it again."""
        self._preprocess.load(uploaded.images)
        self._descriptors.host[:] = uploaded.descriptors
        self.program.launch()
