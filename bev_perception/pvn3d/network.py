"""PVN3D's network: dense stages, joined by the point operators."""

from typing import NamedTuple

import numpy as np

from bev_perception.compute.program import Buffer, Program
from bev_perception.engines.engine import Engine, EngineName, add_stage, open_engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.ops.points.ball_query import ball_query
from bev_perception.ops.points.doubled_taps import doubled_taps
from bev_perception.ops.points.farthest_points import farthest_points
from bev_perception.ops.points.group import group
from bev_perception.ops.points.three_nearest import interpolate, three_nearest
from bev_perception.pvn3d.config import BALL_NEIGHBOURS, Pvn3dConfig


class Points(NamedTuple):
    chosen: Buffer
    xyz: Buffer
    features: Buffer
    describing: Program | None = None
    """A fork that is still making the features."""


class Network:
    """The image branch starts at once, and runs beside whatever is added before `finish`."""

    def __init__(
        self,
        program: Program,
        engine: Engine,
        model: ModelFolder,
        config: Pvn3dConfig,
        colour: Buffer,
    ) -> None:
        self._program, self._engine, self._model, self._config = program, engine, model, config
        self._beside = open_engine(EngineName(engine.name))
        self._branch = program.branch(self._beside.gpu)
        self._taps = self._image_branch(self._branch, colour)
        program.fork(self._branch)
        self.tensors: dict[str, Buffer] = {}
        """Intermediate results, for `Program.read`."""

    def finish(self, points: Points) -> list[Buffer]:
        """Each point's logits and offsets."""
        cloud = self._cloud_branch(points)
        self._program.join(self._branch)
        image = doubled_taps(self._program, self._taps, points.chosen, self._config.slopes[-1])
        return self._stage("heads", image=image, joined=cloud)

    def _image_branch(self, program: Program, colour: Buffer) -> Buffer:
        """Up to its last doubling, which is needed only at the points."""
        [taps] = add_stage(program, self._beside, self._model.stage("image"), colour=colour)
        for index, slope in enumerate(self._config.slopes[:-1], start=2):
            _, height, width, _ = taps.shape
            pixels = np.arange(4 * height * width, dtype=np.int32).reshape(1, 2 * height, -1)
            doubled = doubled_taps(program, taps, program.constant(pixels), slope)
            [taps] = add_stage(
                program, self._beside, self._model.stage(f"up{index}"), doubled=doubled
            )
        return taps

    def _cloud_branch(self, points: Points) -> Buffer:
        _, xyz, features, describing = points
        program, levels, tensors = self._program, self._config.levels, self.tensors
        tensors["farthest"], ordered = farthest_points(program, xyz, levels[0].centres)
        if describing:
            program.join(describing)
        # Sampling points that are in this order again would give the first of them.
        places = [xyz, *(program.viewed(ordered, (1, level.centres, 3)) for level in levels)]
        own = [features]
        for index, level in enumerate(levels):
            around, scales = (places[index], places[index + 1]), []
            for scale, (radius, count) in enumerate(zip(level.radii, BALL_NEIGHBOURS, strict=True)):
                balls = tensors[f"ball{index}_{scale}"] = ball_query(
                    program, *around, radius, count
                )
                scales.append(group(program, own[index], *around, balls))
            own += self._stage(f"abstraction{index}", near=scales[0], far=scales[1])
            tensors[f"abstracted{index}"] = own[-1]

        known = own[-1]
        for index in reversed(range(len(levels))):
            nearest = three_nearest(program, *places[index : index + 2])
            tensors[f"nearest{index}"] = nearest[0]
            joined = interpolate(program, known, own[index], *nearest)
            if index:  # The last is part of the heads' stage.
                [known] = self._stage(f"propagation{index}", joined=joined)
        return joined

    def _stage(self, name: str, **inputs: Buffer) -> list[Buffer]:
        return add_stage(self._program, self._engine, self._model.stage(name), **inputs)
