"""SOLOv2 after preprocessing, at fixed shapes."""

from math import prod
from typing import NamedTuple

import numpy as np

from bev_perception.compute.program import Buffer, Program
from bev_perception.engines.engine import Engine, add_stage
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.instances.config import (
    CANDIDATES,
    GRIDS,
    MASK_RANKS,
    MOST_INSTANCES,
    STRIDES,
    InstanceConfig,
)
from bev_perception.instances.settings import Options
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.regions.grid_features import coordinate_channels, grid_features
from bev_perception.ops.regions.mask_candidates import mask_candidates
from bev_perception.ops.regions.matrix_nms import matrix_nms
from bev_perception.ops.regions.paint_masks import paint_masks
from bev_perception.ops.top_k import top_k
from bev_perception.results.instances.instances import Instances

_MASK_STRIDE = STRIDES[0]
"""Masks are computed at the size of the pyramid's finest level."""


class _GridSource(NamedTuple):
    """The way from a level of the pyramid to one of the grids."""

    level: int
    step: int
    """The level is first thinned to every line of this step."""
    stride: int
    """It is then resized to this stride, and only after that to the grid."""


# The first grid halves its level, and the last sees every second line of the one before.
_GRID_SOURCES = (
    _GridSource(level=0, step=1, stride=8),
    _GridSource(level=1, step=1, stride=8),
    _GridSource(level=2, step=1, stride=16),
    _GridSource(level=3, step=1, stride=32),
    _GridSource(level=3, step=2, stride=32),
)


class SoloV2Program:
    """SOLOv2 for one size of image and of batch, as one program."""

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
        """Continue `program`, which makes the `images`."""
        batch, height, width, _ = images.shape
        self._program = program
        self._classes = config.classes
        self._image_width = crop.source_size[0]
        self._threshold = program.input((1,), np.float32)

        # The images become a feature pyramid, and the features from which all masks are made.
        coordinates = _coordinates(program, images)
        mask_size = height // _MASK_STRIDE, width // _MASK_STRIDE
        shapes = [
            (height // stride, width // stride, config.pyramid_channels) for stride in STRIDES
        ]
        shapes.append((*mask_size, config.mask_channels))
        *levels, mask_features = add_stage(
            program, engine, model.stage("features"), shapes, images=images, coordinates=coordinates
        )

        # Each cell of each grid gets a logit for every class, and a kernel that makes its mask.
        grids = _add_grids(program, levels, (width, height))
        towers = model.stage("towers")
        heads = add_stage(program, engine, towers, **grids)
        grid_logits = heads[0::2]
        grid_kernels = heads[1::2]
        kernels, candidates = mask_candidates(
            program, grid_logits, grid_kernels, len(config.classes), CANDIDATES
        )

        # The best candidates' masks are computed, and those that overlap better ones lose score.
        pixels = prod(mask_size)
        features = program.viewed(mask_features, (batch, pixels, config.mask_channels))
        mask_shapes = [(CANDIDATES, pixels)]
        [logits] = add_stage(
            program, engine, model.stage("masks"), mask_shapes, kernels=kernels, features=features
        )
        scores = matrix_nms(program, logits, candidates, MASK_RANKS, options.matrix_nms == "linear")
        best = top_k(program, scores, self._threshold.buffer, MOST_INSTANCES)

        # The masks that remain are painted at the size of the image.
        logit_maps = program.viewed(logits, (batch, CANDIDATES, *mask_size))
        rows, ids, packed_masks = paint_masks(
            program, logit_maps, best, scores, candidates, crop.resized_size, crop.source_size
        )
        self._rows = program.output(rows)
        self._ids = program.output(ids)
        self._packed_masks = program.output(packed_masks) if options.keep_masks else None
        program.prepare()

        self.programs = [program]
        """The programs that run for a batch, which `bench` times step by step."""
        self.tensors = {"images": images, "mask_features": mask_features}
        """The last batch's intermediate results, for `Program.read`."""
        self.tensors |= {f"level{index}": level for index, level in enumerate(levels)}
        self.tensors |= dict(zip(towers.signature.outputs, heads, strict=True))

    def run(self, count: int, score_threshold: float) -> list[Instances]:
        """Return the instances in each of the batch's first `count` images."""
        self._threshold.host[:] = score_threshold
        self._program.run()
        return [self._instances(image) for image in range(count)]

    def _instances(self, image: int) -> Instances:
        """Copy one image's results out of the last run's."""
        # A row holds the box, the score, the class and the area.
        rows = self._rows[image]
        present = rows[:, 6] > 0
        ids = self._ids[image, :, : self._image_width].copy()
        packed_masks = None
        if self._packed_masks is not None:
            packed_masks = self._packed_masks[image, present]
        return Instances(self._classes, rows[present, :6], ids, packed_masks)


def _coordinates(program: Program, images: Buffer) -> Buffer:
    """Return a constant with the x and y of each cell of the coarsest level, from -1 to 1."""
    batch, height, width, _ = images.shape
    x = np.linspace(-1, 1, width // STRIDES[-1])
    y = np.linspace(-1, 1, height // STRIDES[-1])
    channels = np.tile(coordinate_channels(x, y), (batch, 1, 1, 1))
    return program.constant(channels.astype(program.feature_dtype))


def _add_grids(
    program: Program, levels: list[Buffer], input_size: tuple[int, int]
) -> dict[str, Buffer]:
    """Resize the pyramid's levels to the grids. Return those as the inputs of the towers stage."""
    width, height = input_size
    grids = {}
    for index, (source, side) in enumerate(zip(_GRID_SOURCES, GRIDS, strict=True)):
        level = levels[source.level]
        size = width // source.stride, height // source.stride
        grids[f"grid{index}"] = grid_features(program, level, source.step, size, side)
    return grids
