"""The doctor's checks of the cameras and of the model, for any family."""

from collections.abc import Iterable
from typing import Any

from bev_perception import extras
from bev_perception.bags.source import Source
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.engines.settings import ModelSettings
from bev_perception.errors import PerceptionError
from bev_perception.recordings.survey import Finding, Survey
from bev_perception.seam.family import AnyFamily
from bev_perception.sensors.ledger import Ledger


def print_findings(findings: Iterable[Finding]) -> None:
    """Print each finding as it comes, and then raise an error if any was a failure."""
    failed = []
    for finding in findings:
        print(finding, flush=True)
        if finding.level == "FAIL":
            failed.append(finding.subject)
    if failed:
        raise PerceptionError(f"the check of {', '.join(failed)} failed")


def listen(family: AnyFamily, seconds: float) -> Source:
    """Capture the live topics that the family might read, and warn of silent ones."""
    with extras.installed_by(extras.ROS):
        from bev_perception.ros.live_capture import LiveCapture
    capture = LiveCapture(seconds, with_depth=family.takes_depth)
    silent = capture.silent_topics()
    print_findings(Finding("warn", topic, "is offered, but nothing came") for topic in silent)
    return capture


def check_model(family: AnyFamily, settings: ModelSettings, survey: Survey[Any] | None) -> Finding:
    """Load the model as the node would. Running it on the survey's frames builds all it needs."""
    cameras = len(survey.recording.cameras) if survey else settings.camera_count()
    pipeline = family.load(settings, cameras, live=True)
    if survey:
        pipeline.start(survey.recording.cameras, Ledger(cameras))
        frames = list(survey.samples.values())
        pipeline.prepare(frames, settings).run()
        if len(frames) > 1:  # The node also meets each camera's frame alone.
            for frame in frames:
                pipeline.prepare([frame], settings).run()
    name = ModelFolder(settings.model).metadata.name
    return Finding("ok", "Model", f"{name} passed its self-check on {pipeline.engine.name}")
