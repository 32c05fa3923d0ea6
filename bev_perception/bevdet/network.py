"""BEVDet4D's stages and operators, built for a fixed number of views."""

from collections.abc import Mapping

import numpy as np
from scipy.special import logit

from bev_perception.arrays import Array, Transform
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.geometry import RigGeometry, saved_from_current
from bev_perception.bevdet.head_start import HeadStart
from bev_perception.bevdet.history import Choice
from bev_perception.bevdet.image_stage import ImageStage
from bev_perception.bevdet.views.framing import NetworkView
from bev_perception.compute.program import Buffer, Program
from bev_perception.engines.engine import Engine, add_stage
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.ops.bev.align import align, save
from bev_perception.ops.bev.decode import decode
from bev_perception.ops.bev.lift_pool import lift_pool
from bev_perception.ops.bev.rotated_nms import rotated_nms
from bev_perception.ops.top_k import top_k

_OUTSIDE_THE_GRID = 0, 0, 0, -2
"""Each row of the cell_from_frustum of a place that has no view. It lifts all to cell -2."""


class Network:
    """The two programs that turn views into boxes. `__init__` is the algorithm.

    The first is the image stage. The second does all the rest, and is apart from it so that the
    host can work out its inputs while the first one runs.
    """

    def __init__(
        self,
        model: ModelFolder,
        config: BevDetConfig,
        engine: Engine,
        saved_frames: int,
        head_start: bool,
        places: int,
    ) -> None:
        self.config = config
        self.places = places
        self._gpu = engine.gpu
        if engine.gpu:
            engine.gpu.activate()

        # Each view's image gives a distribution over depth, and features.
        self.images = ImageStage(model, config, engine, places)
        self.head_start: HeadStart | None = None
        if head_start and places > 1:
            self.head_start = HeadStart(engine, ImageStage(model, config, engine, 1), self.images)
        depth_logits, context = self.images.outputs

        # The features are lifted along their rays, and pooled in the cells of the grid.
        program = Program(engine.gpu)
        inputs = _FrameInputs(program, config, places)
        grid = config.grid
        pooled = lift_pool(
            program,
            depth_logits,
            context,
            inputs.cell_from_frustum.buffer,
            config.depths,
            grid.cells,
        )

        # A temporal model saves them, and stacks them with those of past frames.
        current = stacked = pooled
        if config.past_frames:
            [current] = add_stage(program, engine, model.stage("pre_process"), pooled=pooled)
            saved = save(program, current, inputs.slots.buffer, saved_frames)
            stacked = align(program, saved, inputs.slots.buffer, inputs.saved_from_current.buffer)

        # The head's best cells become boxes, of which those that overlap a better one are dropped.
        heatmap, regression = add_stage(program, engine, model.stage("bev"), stacked=stacked)
        best = top_k(program, heatmap, inputs.logit_floor.buffer, config.max_boxes)
        best = program.viewed(best, (config.max_boxes,))
        origin = np.array(grid.origin)
        boxes = decode(
            program, heatmap, regression, best, origin, grid.cell_size, grid.center_limits
        )
        keep = rotated_nms(program, boxes, config.footprint_factors, config.nms_iou)
        self._host_boxes = program.output(boxes)
        self._host_keep = program.output(keep)
        program.prepare()

        self._bev_program = program
        self._inputs = inputs
        self._outputs = {"boxes": boxes, "keep": keep}
        self.tensors = {
            "images": self.images.inputs["images"],
            "depth_logits": depth_logits,
            "context": context,
            "pooled": pooled,
            "current": current,
            "stacked": stacked,
            "heatmap": heatmap,
            "regression": regression,
        }
        """The last frame's intermediate results, channels last, for `Program.read`."""

    @property
    def programs(self) -> list[Program]:
        """The two programs, in the order in which they run."""
        return [self.images.program, self._bev_program]

    @property
    def graph_inputs(self) -> dict[str, Buffer]:
        """The buffers that become inputs when the network is exported as a single graph."""
        buffers = dict(self.images.inputs)
        buffers["cell_from_frustum"] = self._inputs.cell_from_frustum.buffer
        buffers["logit_floor"] = self._inputs.logit_floor.buffer
        if self.config.past_frames:
            buffers["saved_from_current"] = self._inputs.saved_from_current.buffer
        return buffers

    @property
    def graph_outputs(self) -> dict[str, Buffer]:
        """The buffers that become outputs when the network is exported as a single graph."""
        buffers = dict(self._outputs)
        if self.config.past_frames:
            buffers["current"] = self.tensors["current"]
        return buffers

    def launch_bev(
        self,
        views: Mapping[int, NetworkView],
        choice: Choice,
        odom_from_base: Transform | None,
        score_threshold: float,
    ) -> None:
        """Launch the second program, which is all that follows the image stage."""
        self._inputs.set_views(views)
        self._inputs.set_threshold(score_threshold)
        self._inputs.set_history(choice, odom_from_base)
        self._bev_program.launch()

    def boxes(self) -> Array:
        """Wait for the last launch, and return a copy of its boxes."""
        if self._gpu:
            self._gpu.wait()
        return self._host_boxes[self._host_keep > 0]


class _FrameInputs:
    """The small inputs of the second program, which the host sets anew for every frame."""

    def __init__(self, program: Program, config: BevDetConfig, places: int) -> None:
        self._config = config
        frames = 1 + config.past_frames  # The current frame comes first.
        self.cell_from_frustum = program.input((places, 3, 4), np.float32)
        self.slots = program.input((frames,), np.int32)
        self.saved_from_current = program.input((frames, 2, 3), np.float32)
        self.logit_floor = program.input((1,), np.float32)

    def set_views(self, views: Mapping[int, NetworkView]) -> None:
        geometry = RigGeometry(views.values(), self._config)
        self.cell_from_frustum.host[:] = _OUTSIDE_THE_GRID
        self.cell_from_frustum.host[list(views)] = geometry.cell_from_frustum()

    def set_threshold(self, score_threshold: float) -> None:
        self.logit_floor.host[:] = logit(score_threshold)

    def set_history(self, choice: Choice, odom_from_base: Transform | None) -> None:
        # As in training, the current frame stands in for a missing past one.
        self.slots.host[:] = choice.slot
        self.saved_from_current.host[:] = np.eye(2, 3)
        for index, saved in enumerate(choice.past, start=1):
            if saved and odom_from_base is not None:
                self.slots.host[index] = saved.slot
                self.saved_from_current.host[index] = saved_from_current(
                    self._config.grid, saved.odom_from_base, odom_from_base
                )
