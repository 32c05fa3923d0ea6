"""Makes an INT8 model from a float one and a recording, and checks that the two agree."""

import logging
import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bev_perception.atomic import require_unused, written_atomically
from bev_perception.compute.contract import Call, recorded_calls
from bev_perception.compute.program import Program
from bev_perception.deployment.int8.sensitivity import layer_errors, robust_layers
from bev_perception.deployment.int8.stage import CalibratedStage, Example
from bev_perception.deployment.int8.trial import Trial
from bev_perception.engines.model_folder import METADATA_FILE, ModelFolder, Stage
from bev_perception.engines.onnxruntime_engine import open_session
from bev_perception.engines.self_check import check_patterns, write_check
from bev_perception.engines.settings import ModelSettings
from bev_perception.errors import PerceptionError
from bev_perception.progress import progress_bar
from bev_perception.seam.family import AnyFamily
from bev_perception.sensors.settings import MAX_CAMERAS

logger = logging.getLogger(__name__)
_FEWEST_FRAMES = 6
_FEWEST_ITEMS = 10
"""The fewest confident items of the float model on which agreement is judged."""
_SCORE_TOLERANCE = 0.15
"""The difference in score below which two models can agree on an item."""
_ItemsByFrame = Sequence[list[Any] | None]
"""The items that a model finds in each frame, or None for a frame that does not count."""
_Examples = dict[str, list[Example]]
"""The inputs that each stage had, by its name."""


def quantise(
    family: AnyFamily,
    settings: ModelSettings,
    bag: Path,
    target: Path,
    frames: int,
    budget: float,
    least_agreement: float,
) -> None:
    """Write an INT8 copy of a model to `target`, unless it agrees too little with the original.

    Of up to `frames` frames of the bag, the first half calibrates and the second checks. `budget`
    limits the error that INT8 layers may add to each stage's outputs.
    """
    require_unused(target)
    model = ModelFolder(settings.model)
    if model.is_quantised:
        raise PerceptionError(f"{model.path} is quantised already: give the float model")
    trial = Trial(family, settings, bag, frames)
    if len(trial.frames) < _FEWEST_FRAMES:
        raise PerceptionError(
            f"{bag} gave {len(trial.frames)} frames half a second apart, "
            f"and {_FEWEST_FRAMES} are needed"
        )

    comparison = trial.comparison
    threshold = settings.score_threshold
    first_check = len(trial.frames) // 2
    examples, float_items = _run_float_model(trial, settings.model, first_check)
    confident_count = sum(len(_confident(items, threshold)) for items in float_items)
    if confident_count < _FEWEST_ITEMS or not examples:
        raise PerceptionError(
            f"the float model finds {confident_count} {comparison.noun} in the frames of {bag} "
            f"that would check the INT8 one, and {_FEWEST_ITEMS} are needed. "
            "For boxes, only frames with odometry count"
        )

    with written_atomically(target) as folder:
        shutil.copytree(model.path, folder, copy_function=shutil.copyfile)
        folder.chmod(0o755)
        _write_int8_stages(model, folder, examples, budget)

        int8_items = _run_int8_model(trial, str(folder), first_check)
        share_of_float = _share_recovered(float_items, int8_items, comparison.alike, threshold)
        share_of_int8 = _share_recovered(int8_items, float_items, comparison.alike, threshold)
        logger.info(
            "In %d frames not used for calibration, INT8 has %.1f %% of the float model's %d %s, "
            "and the float model has %.1f %% of INT8's",
            len(int8_items),
            100 * share_of_float,
            confident_count,
            comparison.noun,
            100 * share_of_int8,
        )
        if min(share_of_float, share_of_int8) < least_agreement:
            raise PerceptionError(
                f"that is below {100 * least_agreement:g} %, so nothing was written: "
                f"lower --error-budget from {budget:g}, or give more --frames"
            )


def _run_float_model(trial: Trial, model: str, first_check: int) -> tuple[_Examples, _ItemsByFrame]:
    """Return the stages' inputs in the frames before `first_check`, and the items from there on."""
    calls: list[Call] = []
    examples: _Examples = defaultdict(list)
    items_by_frame = []
    with recorded_calls(calls):
        run = trial.load(model)
        for index, frame in enumerate(progress_bar(trial.frames, "Running in float", unit="frame")):
            items = run(frame)
            items_by_frame.append(items)
            if index < first_check and items is not None:
                for stage_name, example in _read_stage_inputs(calls).items():
                    examples[stage_name].append(example)
    return examples, items_by_frame[first_check:]


def _read_stage_inputs(calls: Sequence[Call]) -> dict[str, Example]:
    """Return what the input buffers of each stage's newest call hold now, by the stage's name."""
    newest_calls = {call.callee.name: call for call in calls if isinstance(call.callee, Stage)}
    inputs: dict[str, Example] = {}
    for stage_name, call in newest_calls.items():
        values = [Program.read(buffer) for buffer in call.inputs]
        inputs[stage_name] = dict(zip(call.callee.signature.inputs, values, strict=True))
    return inputs


def _run_int8_model(trial: Trial, model: str, first_check: int) -> _ItemsByFrame:
    """Return the items from `first_check` on, after any frames that the model needs to warm up."""
    run = trial.load(model)
    warm_up_frames = min(first_check, trial.comparison.warm_up_frames)
    frames = trial.frames[first_check - warm_up_frames :]
    items_by_frame = [run(frame) for frame in progress_bar(frames, "Checking", unit="frame")]
    return items_by_frame[warm_up_frames:]


def _write_int8_stages(
    model: ModelFolder, folder: Path, examples: _Examples, budget: float
) -> None:
    """Write INT8 stages over the float ones in `folder`, which is a copy of the model's."""
    signatures = dict(model.metadata.stages)
    for name, stage_examples in examples.items():
        calibrated = CalibratedStage(model.stage(name), stage_examples)
        if not calibrated.layers:
            continue
        errors = layer_errors(calibrated, _with_one_camera(stage_examples[-1]))
        layers = robust_layers(errors, budget)
        logger.info(
            "%s: %d of %d large convolutions in INT8", name, len(layers), len(calibrated.layers)
        )
        if layers:
            signatures[name] = signatures[name].model_copy(update={"int8": True})
            stage = Stage(folder, name, signatures[name])
            onnx.save(calibrated.quantised(layers), stage.onnx_path)
            _write_self_check(stage)
    if signatures == model.metadata.stages:
        raise PerceptionError(f"no layer can be quantised within an --error-budget of {budget:g}")
    metadata = model.metadata.model_copy(update={"stages": signatures})
    (folder / METADATA_FILE).write_text(metadata.model_dump_json(indent=2), "utf-8")


def _with_one_camera(example: Example) -> Example:
    """Cut each batch of cameras to its first, which is enough to measure a layer's error.

    A batch that is too long to be of cameras is of regions. It stays whole, as one is not enough.
    """
    return {
        port: batch[:1] if len(batch) <= MAX_CAMERAS else batch for port, batch in example.items()
    }


def _write_self_check(stage: Stage) -> None:
    """Store the INT8 stage's outputs for the patterns of its self-check."""
    patterns = check_patterns(stage)
    inputs = {
        name: np.resize(patterns[name], (1, *port.shape))
        for name, port in stage.signature.inputs.items()
    }
    outputs = open_session(stage.onnx_path, int8=True).run(None, inputs)
    write_check(stage, patterns, dict(zip(stage.signature.outputs, outputs, strict=True)))


def _confident(items: list[Any] | None, threshold: float) -> list[Any]:
    if items is None:
        return []
    return [item for item in items if item.score > threshold]


def _share_recovered(
    ours: _ItemsByFrame, theirs: _ItemsByFrame, alike: Callable[[Any, Any], bool], threshold: float
) -> float:
    """Return the share of our confident items that they have too, with a score near ours."""

    def agree(our_item: Any, their_item: Any) -> bool:
        score_gap = abs(our_item.score - their_item.score)
        return score_gap < _SCORE_TOLERANCE and alike(our_item, their_item)

    recovered = []
    for our_items, their_items in zip(ours, theirs, strict=True):
        candidates = their_items or []
        for item in _confident(our_items, threshold):
            recovered.append(any(agree(item, candidate) for candidate in candidates))
    return float(np.mean(recovered)) if recovered else 0.0
