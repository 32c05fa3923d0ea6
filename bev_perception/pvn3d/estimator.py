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
from bev_perception.pvn3d.depth_input import DepthInput, pixel_table
from bev_perception.pvn3d.framing import resampled
from bev_perception.pvn3d.network import Network, Points
from bev_perception.pvn3d.rigid_fit import rigid_fit
from bev_perception.pvn3d.settings import MIN_POINTS, SCORE_THRESHOLD
from bev_perception.pvn3d.symmetry import one_equivalent
from bev_perception.pvn3d.voting import Instance, Voting
from bev_perception.results.poses.poses import Pose, Poses
from bev_perception.sensors.depth import RawDepth
from bev_perception.sensors.image import stored
from bev_perception.sensors.rgbd import RgbdFrame

AnyEstimator = TypeVar("AnyEstimator", bound="Estimator")

_COLOUR_MEAN = 0, 0, 0
_COLOUR_STD = 1, 1, 1
"""The network takes colour as it is, from 0 to 255."""
_DEPTH_IMAGE = 1
"""The index by which an `ImageError` names the depth. That of the colour is 0."""
_FEWEST_PIXELS = 400
"""A frame has no poses if fewer of its pixels than this have a depth."""
_UNDIVIDED_SCORE = 0.6
"""From this score on, the points of a symmetric object are taken to vote for one pose."""


class Inputs(NamedTuple):
    """A frame that `Estimator.prepare` has made ready for `launch`."""

    frame: RgbdFrame
    colour: Array
    """What `Preprocess.upload` returned for the colour image."""
    depth: RawDepth
    """The depth, resampled to fit the network's input."""
    from_centre: Array
    """The place of each of those depths in a pinhole picture, less the principal point."""


class Estimator:
    """Estimates the poses of a model's objects in RGB-D frames.

    Make one with `load`, and use it from one thread at a time. A frame's poses do not depend on
    earlier frames.
    """

    network_class = Network
    """The network, which `bench` and tests replace."""

    @classmethod
    def load(
        cls: type[AnyEstimator],
        model: Path | str,
        engine: str = "auto",
        *,
        full_precision: bool = False,
        refine: bool = False,
    ) -> AnyEstimator:
        """Load a model folder.

        `engine` is auto, tensorrt, torch or onnxruntime. `full_precision` keeps the network in FP32
        on a GPU. `refine` improves each pose by ICP, which needs Open3D and a model with meshes.
        """
        folder = ModelFolder(model)
        read_config(folder)  # A faulty configuration must not be blamed on an engine.
        refiner = None
        if refine:
            from bev_perception.pvn3d.refiner import Refiner

            refiner = Refiner(folder)
        estimator = with_engine(
            EngineName(engine), lambda opened: cls(folder, opened, full_precision)
        )
        estimator.refine = refiner
        return estimator

    def __init__(self, model: ModelFolder, engine: Engine, full_precision: bool = False) -> None:
        config = read_config(model)
        objects = list(config.objects.values())
        ycb = config.variant == "ycb"
        program = Program(engine.gpu, full_precision=full_precision)

        # The network's image branch starts here, beside all that follows.
        colour = Preprocess(program, 1, config.input_size, _COLOUR_MEAN, _COLOUR_STD)
        network = self.network_class(program, engine, model, config, colour.output)

        # The depth becomes a cloud, of which a fixed number of points are sampled.
        depth_input = DepthInput(program, config.input_size)
        order = program.constant(_shuffled_pixels(config.input_size))
        depth = depth_input.metres.buffer
        if ycb:
            depth = fill_depth(program, depth)
        cloud, valid = back_project(
            program, depth, depth_input.from_centre, depth_input.focal.buffer
        )
        chosen, taken, distinct = sample_pixels(program, valid, order, config.points)
        xyz = gather_points(program, cloud, chosen)

        # The points' normals are computed while the network samples its farthest points.
        fork = program.branch(engine.gpu.new_stream() if engine.gpu else None)
        neighbours = valid if ycb else taken
        point_normals = normals(fork, cloud, neighbours, chosen, NORMAL_NEIGHBOURS)
        features = point_features(fork, colour.output, point_normals, chosen)
        program.fork(fork)

        # Each point gets a class, and votes for the landmarks of its object.
        logits, offsets = network.finish(Points(chosen, xyz, features, fork))
        voting = Voting(program, objects, logits, offsets, xyz, distinct, by_centres=ycb)
        self._distinct = program.output(distinct)
        program.prepare()

        self.config = config
        self.engine = engine
        self.refine: Callable[[Pose, Array], Pose] | None = None
        """What improves each pose from its object's points, if anything does."""
        self._objects = objects
        self._landmarks = np.array([rigid_object.landmarks for rigid_object in objects])
        self._program = program
        self._colour = colour
        self._depth = depth_input
        self._voting = voting

        self.programs = [program]
        """The programs that run for a frame, which `bench` times step by step."""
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
            "colour": colour.output,
            "depth": depth_input.metres.buffer,
            "from_centre": depth_input.from_centre,
            "focal": depth_input.focal.buffer,
            "min_points": voting.min_points.buffer,
        }
        """The buffers that are the inputs of the single graph."""
        self.graph_outputs = voting.outputs | {"distinct": distinct}
        """The buffers that are the outputs of the single graph."""

    def estimate(
        self,
        frame: RgbdFrame,
        score_threshold: float = SCORE_THRESHOLD,
        min_points: int = MIN_POINTS,
    ) -> Poses:
        """Return the poses in a frame that score above the threshold, best first.

        At least `min_points` of the sampled points must agree on an object's centre. Raise
        `ImageError` if the colour or the depth cannot be decoded.
        """
        collect = self.launch(self.prepare(frame), score_threshold, min_points)
        return collect()

    def prepare(self, frame: RgbdFrame, upload_buffer: int = 0) -> Inputs:
        """Decode a frame, and upload its colour.

        With an upload buffer other than 0, another frame may be running meanwhile.
        """
        crop = Crop.whole(frame.colour.size, self.config.input_size)
        with blamed_on(_DEPTH_IMAGE):
            values, units_per_metre = frame.depth.decoded()
        depth_size = values.shape[1], values.shape[0]
        table = pixel_table(frame, crop, depth_size)
        colour = self._colour.upload({0: (stored(frame.colour), crop)}, upload_buffer)
        depth = RawDepth(resampled(values, crop.resized_size), units_per_metre)
        return Inputs(frame, colour, depth, table)

    def launch(
        self, inputs: Inputs, score_threshold: float, min_points: int
    ) -> Callable[[], Poses]:
        """Start the program, and return a function that waits for the poses.

        Call that function before the next launch.
        """
        if self.engine.gpu:
            self.engine.gpu.activate()
        self._depth.load(inputs.depth, inputs.from_centre, inputs.frame.intrinsics)
        self._colour.load(inputs.colour)
        self._voting.min_points.host[:] = min_points
        self._program.launch()
        return partial(self._collect, inputs.frame, score_threshold, min_points)

    def _collect(self, frame: RgbdFrame, score_threshold: float, min_points: int) -> Poses:
        """Wait for the votes, and return the poses that fit them."""
        if self.engine.gpu:
            self.engine.gpu.wait()
        has_depth = self._distinct[0] >= min(_FEWEST_PIXELS, self.config.points)
        instances = list(self._voting.instances()) if has_depth else []
        poses = list(self._fit_poses(instances, score_threshold, min_points))
        poses.sort(key=lambda pose: -pose.score)
        if frame.frame_from_optical is not None:
            poses = [pose.seen_from(frame.frame_from_optical) for pose in poses]
        return Poses(frame.stamp_ns, frame.frame_id, poses)

    def _fit_poses(
        self, instances: list[Instance], score_threshold: float, min_points: int
    ) -> Iterator[Pose]:
        """Yield each instance's pose in the optical frame, if it scores above the threshold."""
        if not instances:
            return
        models = self._landmarks[[instance.label - 1 for instance in instances]]
        voted = np.array([instance.landmarks for instance in instances])
        fits, rigidities = rigid_fit(models, voted)
        for instance, fit, rigidity in zip(instances, fits, rigidities, strict=True):
            rigid_object = self._objects[instance.label - 1]
            pose = Pose(rigid_object, float(instance.agreement * rigidity), fit)
            if rigid_object.symmetric and pose.score < _UNDIVIDED_SCORE:
                equivalent = self._fit_one_equivalent(instance, min_points)
                if equivalent.score > pose.score:
                    pose = equivalent
            if pose.score > score_threshold:
                if self.refine:
                    pose = self.refine(pose, self._voting.points(instance))
                yield pose

    def _fit_one_equivalent(self, instance: Instance, min_points: int) -> Pose:
        """Return the one among a symmetric object's equivalent poses that most points back."""
        index = instance.label - 1
        voted, agreement = one_equivalent(self._voting.votes(instance), min_points)
        [fit], [rigidity] = rigid_fit(self._landmarks[index, None], voted[None])
        return Pose(self._objects[index], float(agreement * rigidity), fit)


def _shuffled_pixels(size: tuple[int, int]) -> Array:
    """Return the order in which pixels are sampled. It is the same for every frame and load."""
    width, height = size
    return np.random.default_rng(0).permutation(width * height).astype(np.int32)
