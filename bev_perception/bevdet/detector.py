"""BEVDet4D, from a frame of images to boxes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from bev_perception.bevdet.config import read_config
from bev_perception.bevdet.detections import Detections
from bev_perception.bevdet.geometry import saved_from_current
from bev_perception.bevdet.head_start import HeadStart
from bev_perception.bevdet.history import Choice, History
from bev_perception.bevdet.image_stage import ImageStage, Staged
from bev_perception.bevdet.settings import SCORE_THRESHOLD
from bev_perception.engines.engine import Engine, EngineName, add_stage, with_engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import InputError
from bev_perception.ops.align import align, save
from bev_perception.ops.decode import decode
from bev_perception.ops.lift_pool import lift_pool
from bev_perception.ops.program import Program
from bev_perception.ops.rotated_nms import rotated_nms
from bev_perception.ops.top_k import top_k
from bev_perception.sensors.frame import Frame, View

_OUTSIDE_THE_GRID = 0, 0, 0, -2
"""Where a camera that gave no image is lifted to."""


class Inputs(NamedTuple):
    frame: Frame
    staged: Staged | None
    """None if a head start has seen to the images."""


class Detector:
    """Give it the frames of one rig in order, from one thread at a time."""

    @classmethod
    def load(
        cls, model: Path | str, cameras: int, engine: str = "auto", *, head_start: bool = False
    ) -> "Detector":
        """`head_start` builds what `begin` needs."""
        folder = ModelFolder(model)
        read_config(folder)  # Its faults are no engine's.
        return with_engine(EngineName(engine), lambda e: cls(folder, e, cameras, head_start))

    def __init__(self, model: ModelFolder, engine: Engine, cameras: int, head_start: bool) -> None:
        self.config, self.engine, self.cameras = (config := read_config(model)), engine, cameras
        self.history = History(config.past_frames, config.frame_interval)
        self._images, self._head_start = ImageStage(model, config, engine, cameras), None
        if head_start and cameras > 1:
            self._head_start = HeadStart(engine, ImageStage(model, config, engine, 1), self._images)

        # A second program, so that the host works out its inputs while the first one runs.
        self._program = program = Program(engine.gpu)
        grid, frames = config.grid, 1 + config.past_frames
        self._cell_from_frustum = program.input((cameras, 3, 4), np.float32)
        self._slots = program.input((frames,), np.int32)
        self._saved_from_current = program.input((frames, 2, 3), np.float32)
        self._logit_floor = program.input((1,), np.float32)
        depth_logits, context = self._images.outputs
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
            saved = save(program, current, self._slots.buffer, self.history.capacity)
            stacked = align(program, saved, self._slots.buffer, self._saved_from_current.buffer)
        heatmap, regression = add_stage(program, engine, model.stage("bev"), stacked=stacked)
        best = top_k(program, heatmap, self._logit_floor.buffer, config.max_boxes)
        best = program.viewed(best, (config.max_boxes,))
        placement = np.array(grid.origin), grid.cell_size, grid.center_limits
        boxes = decode(program, heatmap, regression, best, *placement)
        keep = rotated_nms(program, boxes, np.array([*config.classes.values()]), config.nms_iou)
        self._boxes, self._keep = program.output(boxes), program.output(keep)
        program.prepare()

        self.programs = [self._images.program, program]
        self.tensors = {
            "images": self._images.inputs["images"],
            "depth_logits": depth_logits,
            "context": context,
            "pooled": pooled,
            "current": current,
            "stacked": stacked,
            "heatmap": heatmap,
            "regression": regression,
        }
        """The last frame's intermediate results, channels last, for `Program.read`."""
        self.graph_inputs = self._images.inputs | {
            "cell_from_frustum": self._cell_from_frustum.buffer,
            "logit_floor": self._logit_floor.buffer,
        }
        self.graph_outputs = {"boxes": boxes, "keep": keep}
        if config.past_frames:
            self.graph_inputs["saved_from_current"] = self._saved_from_current.buffer
            self.graph_outputs["current"] = current

    def detect(self, frame: Frame, score_threshold: float = SCORE_THRESHOLD) -> Detections:
        """In the frame's base, which must be on the ground."""
        return self.launch(self.prepare(frame), score_threshold)()

    def begin(self, frame: Frame) -> None:
        """Start on the views that have come of a frame. `detect` redoes any that then differs."""
        if self._head_start:
            self._head_start.begin(self._views(frame))

    def prepare(self, frame: Frame, bank: int = 0) -> Inputs:
        """Decode and upload. With a bank other than 0, another frame may be running meanwhile."""
        views = self._views(frame)
        if self._head_start and self._head_start.finish(views):
            return Inputs(frame, None)
        return Inputs(frame, self._images.stage(views, bank))

    def launch(self, inputs: Inputs, score_threshold: float) -> Callable[[], Detections]:
        """Returns what waits for the boxes. Call that before the next launch."""
        frame, views = inputs.frame, inputs.frame.present
        if self.engine.gpu:
            self.engine.gpu.activate()
        if inputs.staged:
            self._images.launch(inputs.staged)
        geometry = self._images.geometry(views)
        self._cell_from_frustum.host[:] = _OUTSIDE_THE_GRID
        self._cell_from_frustum.host[list(views)] = geometry.cell_from_frustum()
        self._logit_floor.host[:] = logit(score_threshold)
        choice = self._choose_history(frame)
        self._program.launch()
        return partial(self._collect, frame, choice)

    def _collect(self, frame: Frame, choice: Choice) -> Detections:
        if self.engine.gpu:
            self.engine.gpu.wait()
        boxes, classes = self._boxes[self._keep > 0], list(self.config.classes)
        boxes["velocity"] *= choice.speed_factor
        velocity_known = choice.shows_motion or not self.config.past_frames
        return Detections(frame.stamp_ns, frame.frame_id, classes, boxes, velocity_known)

    def _views(self, frame: Frame) -> dict[int, View]:
        if len(frame.views) != self.cameras or not frame.present:
            raise InputError(f"{len(frame.present)} images given to a detector of {self.cameras}")
        return frame.present

    def _choose_history(self, frame: Frame) -> Choice:
        choice = self.history.advance(
            frame.stamp_ns, frame.odom_from_base, frame.odometry_since_ns, frozenset(frame.present)
        )
        # As in training, the current frame stands in for a missing past one.
        self._slots.host[:] = choice.slot
        self._saved_from_current.host[:] = np.eye(2, 3)
        for index, saved in enumerate(choice.past, start=1):
            if saved and frame.odom_from_base is not None:
                self._slots.host[index] = saved.slot
                self._saved_from_current.host[index] = saved_from_current(
                    self.config.grid, saved.odom_from_base, frame.odom_from_base
                )
        return choice
