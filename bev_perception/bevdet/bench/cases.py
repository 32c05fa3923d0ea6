"""Times the detector and its baselines on the same frames."""

import gc
from functools import partial
from pathlib import Path

from bev_perception.benchmark.compiling import can_compile
from bev_perception.benchmark.timing import add_baseline, baseline_device, timed
from bev_perception.bevdet.bench.agreement import recovered
from bev_perception.bevdet.bench.baseline import Baseline
from bev_perception.bevdet.bench.compiled import CompiledBaseline
from bev_perception.bevdet.bench.frames import endless, recorded_frames, synthetic_frames
from bev_perception.bevdet.bench.seeded import seeded_network
from bev_perception.bevdet.bench.trials import RigTrials, Trial
from bev_perception.bevdet.config import OFFICIAL
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.pytorch.importing import load_network, write_model
from bev_perception.engines.engine import Engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.seam.requests import BenchRequest, Case
from bev_perception.sensors.frame import Frame

_USUAL_RIG = 6, (1600, 900)


def write_seeded(name: str, target: Path) -> None:
    """Write a model folder of an official configuration, with seeded weights."""
    [example] = synthetic_frames(_USUAL_RIG, count=1)
    write_model(seeded_network(OFFICIAL[name], example), name, target)


def benchmark(folder: ModelFolder, request: BenchRequest) -> tuple[Engine, list[Case]]:
    """Time a model on each rig, and then its baselines. Return the engine and the cases."""
    trials: list[Trial] = []
    for index, frames in enumerate(_frames_of_each_rig(request)):
        in_full = index == 0
        cameras = len(frames[0].views)
        detector = Detector.load(folder.path, cameras, request.engine, head_start=in_full)
        detector.allow_untrained_rig = True
        engine = detector.engine
        trials += _time_detector(folder.metadata.name, detector, frames, request.seconds, in_full)
        del detector  # Its memory must not count as the next one's.
        gc.collect()

    network = load_network(folder)
    device = baseline_device(engine)
    baseline_types = [Baseline]
    if can_compile(device):
        baseline_types.append(CompiledBaseline)
    for baseline_type in baseline_types:
        baseline = baseline_type(network, device)
        for trial in trials:
            _time_baseline(baseline, trial, network.config.frame_interval, request.seconds)
    return engine, [trial.case for trial in trials]


def _frames_of_each_rig(request: BenchRequest) -> list[list[Frame]]:
    """Return the frames of the bag and of each rig that is asked for, or else the usual rig's."""
    rigs = []
    if request.bag:
        rigs.append(recorded_frames(request.bag))
    rigs += [synthetic_frames(rig) for rig in request.rigs]
    if not rigs:
        rigs.append(synthetic_frames(_USUAL_RIG))
    return rigs


def _time_detector(
    model_name: str, detector: Detector, frames: list[Frame], seconds: float, in_full: bool
) -> list[Trial]:
    """Return a detector's usual trials and, if `in_full`, its further ones."""
    rig_trials = RigTrials(model_name, detector, frames, seconds)
    trials = list(rig_trials.usual())
    if in_full:
        trials += rig_trials.further()
    return trials


def _time_baseline(baseline: Baseline, trial: Trial, interval: float, seconds: float) -> None:
    """Repeat a trial with a baseline, and add its time and its agreement to the trial's case."""
    baseline.forget()
    run = partial(baseline.run, score_threshold=trial.threshold)
    boxes, ms = timed(run, endless(trial.frames, interval), len(trial.frames), seconds)
    agreement = min(map(recovered, boxes, trial.boxes))
    add_baseline(trial.case, baseline.name, ms, agreement)
