"""From a float model and a recording to an INT8 model that agrees with it."""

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
from bev_perception.deployment.int8.trial import Run, Trial
from bev_perception.engines.model_folder import METADATA_FILE, ModelFolder, Stage
from bev_perception.engines.onnxruntime_engine import open_session
from bev_perception.engines.self_check import check_patterns, write_check
from bev_perception.engines.settings import ModelSettings
from bev_perception.errors import PerceptionError
from bev_perception.progress import progress_bar
from bev_perception.seam.family import AnyFamily
from bev_perception.sensors.settings import MAX_CAMERAS

logger = logging.getLogger(__name__)
FEWEST_FRAMES, _FEWEST_RESULTS = 6, 10
_Results = Sequence[list[Any] | None]


def quantise(
    family: AnyFamily,
    settings: ModelSettings,
    bag: Path,
    target: Path,
    frames: int,
    budget: float,
    least_agreement: float,
) -> None:
    """The first half of the frames calibrates, and the second checks."""
    require_unused(target)
    model = ModelFolder(settings.model)
    if model.is_quantised:
        raise PerceptionError(f"{model.path} is quantised already: give the float model")
    trial = Trial(family, settings, bag, frames)
    chosen = trial.frames
    if len(chosen) < FEWEST_FRAMES:
        raise PerceptionError(
            f"{bag} gave {len(chosen)} frames half a second apart, and {FEWEST_FRAMES} are needed"
        )
    first_check = len(chosen) // 2
    examples, expected = _float_pass(lambda: trial.load(settings.model), chosen, first_check)
    confident = sum(r.score > settings.score_threshold for each in expected for r in each or ())
    if confident < _FEWEST_RESULTS or not examples:
        raise PerceptionError(
            f"the float model finds {confident} {trial.comparison.noun} in the frames of {bag} "
            f"that would check the INT8 one, and {_FEWEST_RESULTS} are needed. "
            "For boxes, only frames with odometry count"
        )

    with written_atomically(target) as folder:
        shutil.copytree(model.path, folder, copy_function=shutil.copyfile)
        folder.chmod(0o755)
        write_stages(model, folder, examples, budget)
        run = trial.load(str(folder))
        warm_up = min(first_check, trial.comparison.warm_up_frames)
        actual = [
            run(frame)
            for frame in progress_bar(chosen[first_check - warm_up :], "Checking", unit="frame")
        ][warm_up:]
        shares = [
            _share(a, b, trial.comparison.alike, settings.score_threshold)
            for a, b in ((expected, actual), (actual, expected))
        ]
        logger.info(
            "In %d frames not used for calibration, INT8 has %.1f %% of the float model's %d %s, "
            "and the float model has %.1f %% of INT8's",
            len(actual),
            100 * shares[0],
            confident,
            trial.comparison.noun,
            100 * shares[1],
        )
        if min(shares) < least_agreement:
            raise PerceptionError(
                f"that is below {100 * least_agreement:g} %, so nothing was written: "
                f"lower --error-budget from {budget:g}, or give more --frames"
            )


def _float_pass(
    load: Callable[[], Run], frames: Sequence[Any], first_check: int
) -> tuple[dict[str, list[Example]], _Results]:
    """Each stage's inputs in the frames before `first_check`, and the results from there on."""
    calls: list[Call] = []
    examples: dict[str, list[Example]] = defaultdict(list)
    results = []
    with recorded_calls(calls):
        run = load()
        for index, frame in enumerate(progress_bar(frames, "Running in float", unit="frame")):
            results.append(run(frame))
            if index < first_check and results[-1] is not None:
                newest = {c.callee.name: c for c in calls if isinstance(c.callee, Stage)}
                for stage, call in newest.items():
                    names, values = call.callee.signature.inputs, map(Program.read, call.inputs)
                    examples[stage].append(dict(zip(names, values, strict=True)))
    return examples, results[first_check:]


def write_stages(
    model: ModelFolder, folder: Path, examples: dict[str, list[Example]], budget: float
) -> None:
    """Over the float ones, in a copy of the model's folder."""
    signatures = dict(model.metadata.stages)
    for name, own in examples.items():
        if not (calibrated := CalibratedStage(model.stage(name), own)).layers:
            continue
        # One camera is enough, but not one region.
        sample = {port: x[: 1 if len(x) <= MAX_CAMERAS else None] for port, x in own[-1].items()}
        layers = robust_layers(layer_errors(calibrated, sample), budget)
        logger.info(
            "%s: %d of %d large convolutions in INT8", name, len(layers), len(calibrated.layers)
        )
        if layers:
            signatures[name] = signatures[name].model_copy(update={"int8": True})
            stage = Stage(folder, name, signatures[name])
            onnx.save(calibrated.quantised(layers), stage.onnx_path)
            _write_check(stage)
    if signatures == model.metadata.stages:
        raise PerceptionError(f"no layer can be quantised within an --error-budget of {budget:g}")
    metadata = model.metadata.model_copy(update={"stages": signatures})
    (folder / METADATA_FILE).write_text(metadata.model_dump_json(indent=2), "utf-8")


def _write_check(stage: Stage) -> None:
    patterns, ports = check_patterns(stage), stage.signature.inputs
    inputs = {name: np.resize(patterns[name], (1, *ports[name].shape)) for name in ports}
    outputs = open_session(stage.onnx_path, int8=True).run(None, inputs)
    write_check(stage, patterns, dict(zip(stage.signature.outputs, outputs, strict=True)))


def _share(
    ours: _Results, theirs: _Results, alike: Callable[[Any, Any], bool], threshold: float
) -> float:
    """Of our results above the threshold, those that they have too, with a score near ours."""
    found = [
        any(abs(a.score - b.score) < 0.15 and alike(a, b) for b in others or ())
        for own, others in zip(ours, theirs, strict=True)
        for a in own or ()
        if a.score > threshold
    ]
    return float(np.mean(found)) if found else 0.0
