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
    """The pixels of a frame that were sampled as the network's points."""

    chosen: Buffer
    """The flat index of each point's pixel."""
    xyz: Buffer
    """Each point's position in the optical frame."""
    features: Buffer
    """Each point's colour and normal."""
    features_fork: Program | None = None
    """The fork that is still making the features, if there is one."""


class Network:
    """The steps from the colour image and the points to each point's logits and offsets.

    The image branch starts at once, and runs beside whatever is added before `finish`.
    """

    def __init__(
        self,
        program: Program,
        engine: Engine,
        model: ModelFolder,
        config: Pvn3dConfig,
        colour: Buffer,
    ) -> None:
        self._program = program
        self._engine = engine
        self._model = model
        self._config = config
        self.tensors: dict[str, Buffer] = {}
        """Intermediate results, for `Program.read`."""

        # On a GPU, a second engine brings the stream on which the image branch runs.
        self._image_engine = open_engine(EngineName(engine.name))
        self._image_fork = program.branch(self._image_engine.gpu)
        self._taps = self._add_image_branch(colour)
        program.fork(self._image_fork)

    def finish(self, points: Points) -> list[Buffer]:
        """Add the cloud branch and the heads. Return each point's logits and offsets."""
        cloud = self._add_cloud_branch(points)
        self._program.join(self._image_fork)
        image = doubled_taps(self._program, self._taps, points.chosen, self._config.slopes[-1])
        return self._add_stage("heads", image=image, joined=cloud)

    def _add_image_branch(self, colour: Buffer) -> Buffer:
        """Add the image branch up to its last doubling, which is needed only at the points."""
        fork = self._image_fork
        [taps] = add_stage(fork, self._image_engine, self._model.stage("image"), colour=colour)
        for index, slope in enumerate(self._config.slopes[:-1], start=2):
            _, height, width, _ = taps.shape
            all_pixels = np.arange(4 * height * width, dtype=np.int32).reshape(1, 2 * height, -1)
            doubled = doubled_taps(fork, taps, fork.constant(all_pixels), slope)
            stage = self._model.stage(f"up{index}")
            [taps] = add_stage(fork, self._image_engine, stage, doubled=doubled)
        return taps

    def _add_cloud_branch(self, points: Points) -> Buffer:
        """Add PointNet++, up to the input of its last propagation, which is part of the heads."""
        program = self._program
        levels = self._config.levels
        indices, farthest = farthest_points(program, points.xyz, levels[0].centres)
        self.tensors["farthest"] = indices
        if points.features_fork:
            program.join(points.features_fork)

        # Sampling points that are in this order again would give the first of them.
        centres = [program.viewed(farthest, (1, level.centres, 3)) for level in levels]
        # Level i takes item i of each list, and gives item i + 1.
        xyz = [points.xyz, *centres]
        features = [points.features]
        for index in range(len(levels)):
            abstracted = self._add_abstraction(index, xyz[index], features[index], centres[index])
            features.append(abstracted)

        known = features[-1]
        for index in reversed(range(len(levels))):
            nearest, distances = three_nearest(program, xyz[index], centres[index])
            self.tensors[f"nearest{index}"] = nearest
            joined = interpolate(program, known, features[index], nearest, distances)
            if index > 0:
                [known] = self._add_stage(f"propagation{index}", joined=joined)
        return joined

    def _add_abstraction(
        self, index: int, xyz: Buffer, features: Buffer, centres: Buffer
    ) -> Buffer:
        """Add a level that describes each centre by the points around it. Return its features."""
        radii = self._config.levels[index].radii
        grouped = []
        for scale, (radius, neighbours) in enumerate(zip(radii, BALL_NEIGHBOURS, strict=True)):
            balls = ball_query(self._program, xyz, centres, radius, neighbours)
            self.tensors[f"ball{index}_{scale}"] = balls
            grouped.append(group(self._program, features, xyz, centres, balls))
        near, far = grouped
        [abstracted] = self._add_stage(f"abstraction{index}", near=near, far=far)
        self.tensors[f"abstracted{index}"] = abstracted
        return abstracted

    def _add_stage(self, name: str, **inputs: Buffer) -> list[Buffer]:
        return add_stage(self._program, self._engine, self._model.stage(name), **inputs)
