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
from bev_perception.compute.program import Program
from bev_perception.engines.engine import Engine, add_stage
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.ops.bev.align import align, save
from bev_perception.ops.bev.decode import decode
from bev_perception.ops.bev.lift_pool import lift_pool
from bev_perception.ops.bev.rotated_nms import rotated_nms
from bev_perception.ops.top_k import top_k

_OUTSIDE_THE_GRID = 0, 0, 0, -2
"""Where a place that has no view is lifted to."""


class Network:
    def __init__(
        self,
        model: ModelFolder,
        config: BevDetConfig,
        engine: Engine,
        saved_frames: int,
        head_start: bool,
        places: int,
    ) -> None:
        if engine.gpu:
            engine.gpu.activate()
        self.config, self._gpu, self.places = config, engine.gpu, places
        self.images, self.head_start = ImageStage(model, config, engine, places), None
        if head_start and places > 1:
            self.head_start = HeadStart(engine, ImageStage(model, config, engine, 1), self.images)

        # A second program, so that the host works out its inputs while the first one runs.
        self._program = program = Program(engine.gpu)
        grid, frames = config.grid, 1 + config.past_frames
        self._cell_from_frustum = program.input((places, 3, 4), np.float32)
        self._slots = program.input((frames,), np.int32)
        self._saved_from_current = program.input((frames, 2, 3), np.float32)
        self._logit_floor = program.input((1,), np.float32)
        depth_logits, context = self.images.outputs
        pooled = current = stacked = lift_pool(
            program,
            depth_logits,
            context,
            self._cell_from_frustum.buffer,
            config.depths,
            grid.cells,
        )
        if config.past_frames:
            [current] = add_stage(program, engine, model.stage("pre_process"), pooled=pooled)
            saved = save(program, current, self._slots.buffer, saved_frames)
            stacked = align(program, saved, self._slots.buffer, self._saved_from_current.buffer)
        heatmap, regression = add_stage(program, engine, model.stage("bev"), stacked=stacked)
        best = top_k(program, heatmap, self._logit_floor.buffer, config.max_boxes)
        best = program.viewed(best, (config.max_boxes,))
        placement = np.array(grid.origin), grid.cell_size, grid.center_limits
        boxes = decode(program, heatmap, regression, best, *placement)
        keep = rotated_nms(program, boxes, np.array([*config.classes.values()]), config.nms_iou)
        self._boxes, self._keep = program.output(boxes), program.output(keep)
        program.prepare()

        self.programs = [self.images.program, program]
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
        self.graph_inputs = self.images.inputs | {
            "cell_from_frustum": self._cell_from_frustum.buffer,
            "logit_floor": self._logit_floor.buffer,
        }
        self.graph_outputs = {"boxes": boxes, "keep": keep}
        if config.past_frames:
            self.graph_inputs["saved_from_current"] = self._saved_from_current.buffer
            self.graph_outputs["current"] = current

    def launch_from_above(
        self,
        views: Mapping[int, NetworkView],
        choice: Choice,
        odom_from_base: Transform | None,
        score_threshold: float,
    ) -> None:
        """Launch all that follows the image stage."""
        geometry = RigGeometry(views.values(), self.config)
        self._cell_from_frustum.host[:] = _OUTSIDE_THE_GRID
        self._cell_from_frustum.host[list(views)] = geometry.cell_from_frustum()
        self._logit_floor.host[:] = logit(score_threshold)
        # As in training, the current frame stands in for a missing past one.
        self._slots.host[:] = choice.slot
        self._saved_from_current.host[:] = np.eye(2, 3)
        for index, saved in enumerate(choice.past, start=1):
            if saved and odom_from_base is not None:
                self._slots.host[index] = saved.slot
                self._saved_from_current.host[index] = saved_from_current(
                    self.config.grid, saved.odom_from_base, odom_from_base
                )
        self._program.launch()

    def boxes(self) -> Array:
        """Wait for the last launch, and return a copy of its boxes."""
        if self._gpu:
            self._gpu.wait()
        return self._boxes[self._keep > 0]
