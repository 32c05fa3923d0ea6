"""SOLOv2 after preprocessing, at fixed shapes."""

import numpy as np

from bev_perception.compute.program import Buffer, Program
from bev_perception.engines.engine import Engine, add_stage
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.instances.config import CANDIDATES, GRIDS, MOST_INSTANCES, InstanceConfig
from bev_perception.instances.settings import Options
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.regions.grid_features import coordinate_channels, grid_features
from bev_perception.ops.regions.mask_candidates import mask_candidates
from bev_perception.ops.regions.matrix_nms import matrix_nms
from bev_perception.ops.regions.paint_masks import paint_masks
from bev_perception.ops.top_k import top_k
from bev_perception.results.instances.instances import Instances

_RANKS = 500


class Solo:
    def __init__(
        self,
        program: Program,
        engine: Engine,
        model: ModelFolder,
        config: InstanceConfig,
        options: Options,
        crop: Crop,
        images: Buffer,
    ) -> None:
        self._program, self._classes, self._width = program, config.classes, crop.source_size[0]
        self._floor = program.input((1,), np.float32)
        batch, height, width, _ = images.shape

        places = coordinate_channels(*(np.linspace(-1, 1, side // 32) for side in (width, height)))
        coordinates = program.constant(
            np.tile(places, (batch, 1, 1, 1)).astype(program.feature_dtype)
        )
        shapes = [(height // n, width // n, config.pyramid_channels) for n in (4, 8, 16, 32)]
        shapes += [(*shapes[0][:2], config.mask_channels)]
        stage = model.stage("features")
        *levels, mask_features = add_stage(
            program, engine, stage, shapes, images=images, coordinates=coordinates
        )

        # The first grid halves its level, and the last sees every second line of the one before.
        sources = zip(
            [*levels, levels[-1]], (1, 1, 1, 1, 2), (8, 8, 16, 32, 32), GRIDS, strict=True
        )
        grids = {
            f"grid{index}": grid_features(program, level, step, (width // n, height // n), side)
            for index, (level, step, n, side) in enumerate(sources)
        }
        heads = add_stage(program, engine, model.stage("towers"), **grids)
        kernels, candidates = mask_candidates(
            program, heads[::2], heads[1::2], len(config.classes), CANDIDATES
        )

        pixels = height * width // 16
        features = program.viewed(mask_features, (batch, pixels, config.mask_channels))
        [logits] = add_stage(
            program,
            engine,
            model.stage("masks"),
            [(CANDIDATES, pixels)],
            kernels=kernels,
            features=features,
        )
        scores = matrix_nms(program, logits, candidates, _RANKS, options.matrix_nms == "linear")
        best = top_k(program, scores, self._floor.buffer, MOST_INSTANCES)
        maps = program.viewed(logits, (batch, CANDIDATES, height // 4, width // 4))
        found, ids, bits = paint_masks(
            program, maps, best, scores, candidates, crop.resized_size, crop.source_size
        )
        self._found, self._ids = program.output(found), program.output(ids)
        self._bits = program.output(bits) if options.keep_masks else None
        program.prepare()

        self.programs = [program]
        self.tensors = {"images": images, "mask_features": mask_features}
        self.tensors |= {f"level{index}": level for index, level in enumerate(levels)}
        self.tensors |= dict(zip(model.stage("towers").signature.outputs, heads, strict=True))

    def run(self, count: int, score_threshold: float) -> list[Instances]:
        """Of the first images of the batch."""
        self._floor.host[:] = score_threshold
        self._program.run()
        return [self._instances(index) for index in range(count)]

    def _instances(self, index: int) -> Instances:
        present = self._found[index, :, 6] > 0
        bits = None if self._bits is None else self._bits[index, present]
        ids = self._ids[index, :, : self._width].copy()
        return Instances(self._classes, self._found[index, present, :6], ids, bits)
