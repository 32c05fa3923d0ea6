"""PVN3D, from colour and depth to poses."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.program import Program
from bev_perception.engines.engine import Engine, EngineName, with_engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import blamed_on
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.images.preprocess import Preprocess
from bev_perception.ops.points.back_project import back_project
from bev_perception.ops.points.fill_depth import fill_depth
from bev_perception.ops.points.gather_points import gather_points, point_features
from bev_perception.ops.points.normals import normals
from bev_perception.ops.points.sample_pixels import sample_pixels
from bev_perception.pvn3d.config import NORMAL_NEIGHBOURS, read_config
from bev_perception.pvn3d.framing import from_centre, resampled
from bev_perception.pvn3d.network import Network, Points
from bev_perception.pvn3d.rigid_fit import rigid_fit
from bev_perception.pvn3d.settings import MIN_POINTS, SCORE_THRESHOLD
from bev_perception.pvn3d.symmetry import one_equivalent
from bev_perception.pvn3d.voting import Instance, Voting
from bev_perception.results.poses.poses import Pose, Poses
from bev_perception.sensors.depth import RawDepth
from bev_perception.sensors.image import DistortedImage, stored
from bev_perception.sensors.rgbd import RgbdFrame

AnyEstimator = TypeVar("AnyEstimator", bound="Estimator")
_FEWEST_PIXELS = 400
_UNDIVIDED_SCORE = 0.6
"""Above it, a symmetric object's points are of one mind."""


class Inputs(NamedTuple):
    frame: RgbdFrame
    colour: Array
    depth: RawDepth
    from_centre: Array


class Estimator:
    """Use it from one thread at a time. A frame's poses do not depend on earlier frames."""

    network_class = Network

    @classmethod
    def load(
        cls: type[AnyEstimator],
        model: Path | str,
        engine: str = "auto",
        *,
        full_precision: bool = False,
        refine: bool = False,
    ) -> AnyEstimator:
        folder, refiner = ModelFolder(model), None
        read_config(folder)  # Its faults are no engine's.
        if refine:
            from bev_perception.pvn3d.refiner import Refiner

            refiner = Refiner(folder)
        estimator = with_engine(EngineName(engine), lambda e: cls(folder, e, full_precision))
        estimator.refine = refiner
        return estimator

    def __init__(self, model: ModelFolder, engine: Engine, full_precision: bool = False) -> None:
        self.config, self.engine = (config := read_config(model)), engine
        self.refine: Callable[[Pose, Array], Pose] | None = None
        self._objects = list(config.objects.values())
        self._landmarks = np.array([each.landmarks for each in self._objects])
        self._program = program = Program(engine.gpu, full_precision=full_precision)
        (width, height), ycb = config.input_size, config.variant == "ycb"

        self._colour = Preprocess(program, 1, config.input_size, (0, 0, 0), (1, 1, 1))
        network = self.network_class(program, engine, model, config, self._colour.output)
        self._depth = program.input((1, height, width), np.float32)
        self._focal = program.input((1, 2), np.float32)
        self._from_centre = program.zeros((1, height, width, 2), np.float32)
        self._last_from_centre: Array | None = None
        order = program.constant(np.random.default_rng(0).permutation(width * height).astype("i4"))

        depth = fill_depth(program, self._depth.buffer) if ycb else self._depth.buffer
        cloud, valid = back_project(program, depth, self._from_centre, self._focal.buffer)
        chosen, taken, distinct = sample_pixels(program, valid, order, config.points)
        xyz = gather_points(program, cloud, chosen)
        beside = program.branch(engine.gpu and engine.gpu.new_stream())
        facing = normals(beside, cloud, valid if ycb else taken, chosen, NORMAL_NEIGHBOURS)
        features = point_features(beside, self._colour.output, facing, chosen)
        program.fork(beside)
        logits, offsets = network.finish(Points(chosen, xyz, features, beside))
        self._voting = Voting(
            program, self._objects, logits, offsets, xyz, distinct, by_centres=ycb
        )
        self._distinct = program.output(distinct)
        program.prepare()

        self.programs = [program]
        self.tensors = network.tensors | {
            "order": order,
            "depth": depth,
            "cloud": cloud,
            "valid": valid,
            "chosen": chosen,
            "xyz": xyz,
            "features": features,
            "logits": logits,
            "offsets": offsets,
        }
        """The last frame's intermediate results, for `Program.read`."""
        self.graph_inputs = {
            "colour": self._colour.output,
            "depth": self._depth.buffer,
            "from_centre": self._from_centre,
            "focal": self._focal.buffer,
            "min_points": self._voting.min_points.buffer,
        }
        self.graph_outputs = self._voting.outputs | {"distinct": distinct}

    def estimate(
        self,
        frame: RgbdFrame,
        score_threshold: float = SCORE_THRESHOLD,
        min_points: int = MIN_POINTS,
    ) -> Poses:
        return self.launch(self.prepare(frame), score_threshold, min_points)()

    def prepare(self, frame: RgbdFrame, upload_buffer: int = 0) -> Inputs:
        """Decode and upload. With a bank other than 0, another frame may be running meanwhile."""
        crop = Crop.whole(frame.colour.size, self.config.input_size)
        with blamed_on(1):
            values, units_per_metre = frame.depth.decoded()
        centre = tuple(frame.intrinsics[:2, 2])
        if frame.pinhole_pixels is None:
            lens = frame.colour.lens if isinstance(frame.colour, DistortedImage) else None
            table = from_centre(crop, (values.shape[1], values.shape[0]), centre, lens)
        else:
            table = resampled(frame.pinhole_pixels, crop.resized_size) - np.array(
                centre, np.float32
            )
        colour = self._colour.upload({0: (stored(frame.colour), crop)}, upload_buffer)
        depth = RawDepth(resampled(values, crop.resized_size), units_per_metre)
        return Inputs(frame, colour, depth, table)

    def launch(
        self, inputs: Inputs, score_threshold: float, min_points: int
    ) -> Callable[[], Poses]:
        """Start the network, and return what waits for the poses. Call that before the next."""
        self._load(inputs)
        self._voting.min_points.host[:] = min_points
        self._program.launch()
        return partial(self._collect, inputs.frame, score_threshold, min_points)

    def _collect(self, frame: RgbdFrame, score_threshold: float, min_points: int) -> Poses:
        if self.engine.gpu:
            self.engine.gpu.wait()
        enough = self._distinct[0] >= min(_FEWEST_PIXELS, self.config.points)
        instances = list(self._voting.instances()) if enough else []
        poses = sorted(self._fit(instances, score_threshold, min_points), key=lambda p: -p.score)
        if (turn := frame.frame_from_optical) is not None:
            poses = [pose.seen_from(turn) for pose in poses]
        return Poses(frame.stamp_ns, frame.frame_id, poses)

    def _load(self, inputs: Inputs) -> None:
        if self.engine.gpu:
            self.engine.gpu.activate()
        (values, units_per_metre), depth = inputs.depth, self._depth.host[0]
        rows, columns = values.shape
        if inputs.from_centre is not self._last_from_centre:
            self._last_from_centre, depth[:] = inputs.from_centre, 0
            margins = (0, depth.shape[0] - rows), (0, depth.shape[1] - columns), (0, 0)
            Program.write(self._from_centre, np.pad(inputs.from_centre, margins))
        np.divide(values, np.float32(units_per_metre), out=depth[:rows, :columns])
        self._focal.host[:] = inputs.frame.intrinsics.diagonal()[:2]
        self._colour.load(inputs.colour)

    def _fit(self, instances: list[Instance], threshold: float, min_points: int) -> Iterator[Pose]:
        if not instances:
            return
        models = self._landmarks[[each.label - 1 for each in instances]]
        fits = rigid_fit(models, np.array([each.landmarks for each in instances]))
        for instance, model, matrix, rigidity in zip(instances, models, *fits, strict=True):
            kind = self._objects[instance.label - 1]
            pose = Pose(kind, float(instance.agreement * rigidity), matrix)
            if kind.symmetric and pose.score < _UNDIVIDED_SCORE:
                landmarks, agreement = one_equivalent(self._voting.votes(instance), min_points)
                [matrix], [rigidity] = rigid_fit(model[None], landmarks[None])
                if agreement * rigidity > pose.score:
                    pose = Pose(kind, float(agreement * rigidity), matrix)
            if pose.score > threshold:
                yield self.refine(pose, self._voting.points(instance)) if self.refine else pose
