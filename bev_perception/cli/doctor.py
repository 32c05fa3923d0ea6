"""The command that checks a machine, its cameras and a model."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bev_perception.cli.options import Engine, Model, Params
from bev_perception.errors import PerceptionError
from bev_perception.output_files import file_output, require_apart, require_replaceable, text_output


def doctor(
    bag: Annotated[Path | None, Argument(help="A bag of the cameras to check.")] = None,
    live: Annotated[bool, Option("--live", help="Check the cameras on the live topics.")] = False,
    seconds: Annotated[
        float, Option(min=1, max=60, help="With --live, listen for this many seconds.")
    ] = 4,
    model: Model = None,
    engine: Engine = None,
    params: Params = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the node's parameters to this file.")
    ] = None,
    views: Annotated[
        Path | None, Option(help="Draw the views that a 3D model is given in this .png file.")
    ] = None,
) -> None:
    """Check this machine, recorded or live cameras and a model, and write their parameters.

    Example: bev-perception doctor --live --model MODEL -o robot.yaml
    """
    from bev_perception.bags.reader import Bag
    from bev_perception.bevdet.doctor.views_picture import VIEWS
    from bev_perception.cli.families import optional_model_settings
    from bev_perception.doctor.checkup import check_model, listen, print_findings
    from bev_perception.doctor.machine import machine_findings
    from bev_perception.doctor.parameters import PARAMETERS, parameter_text
    from bev_perception.doctor.transport import transport_findings
    from bev_perception.engines.model_folder import ModelFolder

    has_cameras = bool(bag or live)
    if (bag and live) or ((output or views) and not has_cameras):
        raise PerceptionError("give the rig as either a bag or --live")
    family, settings = optional_model_settings(params, model, engine=engine)
    if views and not settings.model:
        raise PerceptionError("--views needs --model, since the views depend on its cameras")
    inputs = [bag, params]
    require_apart(output, views)
    if output:
        require_replaceable(output, PARAMETERS, inputs)

    print_findings(machine_findings())
    parameters = settings.model_dump(mode="json", exclude_defaults=True)
    survey = None
    if has_cameras:
        with ExitStack() as stack:
            source = stack.enter_context(Bag(bag)) if bag else listen(family, seconds)
            survey = family.survey(source, settings)
            if views:  # Before the findings, since it helps most when a camera is refused.
                with file_output(views, VIEWS, inputs) as draft:
                    survey.save_views(draft)
            print_findings([*survey.findings(), *transport_findings(survey.recording)])
        parameters |= survey.parameters()
    if settings.model:
        print_findings([check_model(family, settings, survey)])
        parameters["model"] = ModelFolder(settings.model).portable_name
    if output:
        with text_output(output, PARAMETERS, inputs) as file:
            file.write(parameter_text(parameters))
        launch = f"ros2 launch bev_perception {family.node_name}.launch.py params_file:={output}"
        print(f"Wrote {output}. Run: {launch}{'' if settings.model else ' model:=MODEL'}")
