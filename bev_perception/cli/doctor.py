"""The command that checks a machine and a rig."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bev_perception import extras
from bev_perception.bevdet.config import read_config
from bev_perception.cli.options import Engine, Model, Params, file_settings
from bev_perception.doctor.finding import Finding
from bev_perception.doctor.parameters import PARAMETERS, parameter_text
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.output_files import file_output, require_apart, require_replaceable, text_output


def doctor(
    bag: Annotated[Path | None, Argument(help="A bag of the rig.")] = None,
    live: Annotated[bool, Option("--live", help="Listen to the rig's topics.")] = False,
    seconds: Annotated[float, Option(min=1, max=60, help="To listen for.")] = 4,
    model: Model = None,
    engine: Engine = None,
    params: Params = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A parameter file to write.")
    ] = None,
    views: Annotated[
        Path | None, Option(help="A .png file for the views that the model is given of the rig.")
    ] = None,
) -> None:
    """Check this machine, a model, and a recorded or live rig, and write parameters for the rig."""
    from bev_perception.bags.reader import Bag
    from bev_perception.bags.source import Source
    from bev_perception.bevdet.detector import Detector
    from bev_perception.bevdet.doctor.survey import Survey
    from bev_perception.bevdet.doctor.views_picture import VIEWS
    from bev_perception.doctor.machine import machine_findings

    if (bag and live) or ((output or views) and not (bag or live)):
        raise PerceptionError("give the rig as either a bag or --live")
    settings = file_settings(params, model=model, engine=engine)
    folder = ModelFolder(settings.model) if settings.model else None
    if views and not folder:
        raise PerceptionError("--views needs --model, since the views depend on its cameras")
    require_apart(output, views)
    if output:
        require_replaceable(output, PARAMETERS, [bag, params])
    _report(machine_findings())
    parameters = settings.model_dump(mode="json", exclude_defaults=True)
    view_count = 0
    with ExitStack() as stack:
        source: Source | None = stack.enter_context(Bag(bag)) if bag else None
        if live:
            with extras.installed_by(extras.ROS):
                from bev_perception.ros.live_capture import LiveCapture
            source = heard = LiveCapture(seconds)
            _report(
                Finding("warn", t, "is offered, but nothing came") for t in heard.silent_topics()
            )
        if source:
            survey = Survey(source, settings, read_config(folder) if folder else None)
            if views:  # Before the findings, since it helps most when a camera is refused.
                with file_output(views, VIEWS, [bag, params]) as draft:
                    survey.save_views(draft)
            _report(survey.findings())
            parameters |= survey.parameters()
            view_count = survey.view_count()
    if folder:
        cameras = len(parameters.get("image_topics", range(6)))
        detector = Detector.load(
            settings.model, cameras, settings.engine, head_start=settings.head_start
        )
        detector.make_room(view_count)
        chosen = detector.engine.name
        _report(
            [Finding("ok", "Model", f"{folder.metadata.name} passed its self-check on {chosen}")]
        )
        parameters["model"] = folder.portable_name
    if output:
        with text_output(output, PARAMETERS, [bag, params]) as file:
            file.write(parameter_text(parameters))
        launch = f"ros2 launch bev_perception bevdet4d.launch.py params_file:={output}"
        print(f"Wrote {output}. Run: {launch}{'' if folder else ' model:=MODEL'}")


def _report(findings: Iterable[Finding]) -> None:
    failures = []
    for finding in findings:
        print(finding, flush=True)
        failures += [finding.subject] * (finding.level == "FAIL")
    if failures:
        raise PerceptionError(f"the check of {', '.join(failures)} failed")
