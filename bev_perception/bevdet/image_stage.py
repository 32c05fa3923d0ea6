"""From the cameras' images to their depth logits and context."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.framing import crop_for
from bev_perception.bevdet.geometry import CAMERA_DESCRIPTOR_SIZE, RigGeometry
from bev_perception.engines.engine import Engine, add_stage
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.ops.crop import Crop
from bev_perception.ops.preprocess import Preprocess
from bev_perception.ops.program import Program
from bev_perception.sensors.frame import View


class Staged(NamedTuple):
    """Each has a row for every camera."""

    images: Array
    descriptors: Array

    def only(self, camera: int) -> "Staged":
        return Staged(self.images[camera, None], self.descriptors[camera, None])


class ImageStage:
    def __init__(
        self, model: ModelFolder, config: BevDetConfig, engine: Engine, cameras: int
    ) -> None:
        self._config, self.program = config, (program := Program(engine.gpu))
        self._descriptors = program.input((cameras, CAMERA_DESCRIPTOR_SIZE), np.float32)
        self._preprocess = Preprocess(
            program, cameras, config.input_size, config.bgr_mean, config.bgr_std
        )
        self.inputs = {"images": self._preprocess.output}
        if config.camera_aware:
            self.inputs["descriptors"] = self._descriptors.buffer
        self.outputs = add_stage(program, engine, model.stage("image"), **self.inputs)
        program.prepare()
        self._crops: dict[int, tuple[object, Crop]] = {}

    def stage(self, views: Mapping[int, View], bank: int = 0) -> Staged:
        """By camera. See `Preprocess.stage`."""
        crops = {c: (view.image, self._crop(c, view)) for c, view in views.items()}
        images = self._preprocess.stage(crops, bank)  # The GPU works on them from here on.
        descriptors = np.zeros_like(self._descriptors.host)
        descriptors[list(views)] = self.geometry(views).descriptors()
        return Staged(images, descriptors)

    def launch(self, staged: Staged) -> None:
        """Wait for the GPU before the next."""
        self._preprocess.load(staged.images)
        self._descriptors.host[:] = staged.descriptors
        self.program.launch()

    def geometry(self, views: Mapping[int, View]) -> RigGeometry:
        return RigGeometry(views.values(), self._config, [*map(self._crop, views, views.values())])

    def _crop(self, camera: int, view: View) -> Crop:
        calibration, known = (view.image.size, view.intrinsics.tolist()), self._crops.get(camera)
        if not known or known[0] != calibration:
            self._crops[camera] = known = calibration, crop_for(view, self._config)
        return known[1]
