"""The command that simulates a drive."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from bev_perception.atomic import require_unused
from bev_perception.cli.options import given
from bev_perception.progress import progress_bar
from bev_perception.simulation.driving.settings import DriveSettings
from bev_perception.validation import validated

if TYPE_CHECKING:
    from bev_perception.messages.sensors import Entry

DEFAULT_DRIVE = DriveSettings()
Seed = Annotated[int, Option(help="The seed that decides the road, the traffic and the light.")]


def simulate(
    output: Annotated[Path, Option("--output", "-o", help="The bag folder to make.")],
    seed: Seed = DEFAULT_DRIVE.seed,
    seconds: Annotated[
        float, Option(help="The length of the drive in seconds.")
    ] = DEFAULT_DRIVE.seconds,
    rate: Annotated[
        float, Option(help="Take this many sets of images a second.")
    ] = DEFAULT_DRIVE.rate,
    cameras: Annotated[
        int, Option(help="Space this many cameras evenly round the vehicle.")
    ] = DEFAULT_DRIVE.cameras,
    width: Annotated[int, Option(help="The width of the images in pixels.")] = DEFAULT_DRIVE.width,
    height: Annotated[
        int, Option(help="The height of the images in pixels.")
    ] = DEFAULT_DRIVE.height,
    field_of_view: Annotated[
        float, Option(help="The horizontal field of view of each camera in degrees.")
    ] = DEFAULT_DRIVE.field_of_view,
    camera_height: Annotated[
        float, Option(help="Mount the cameras this many metres above the ground.")
    ] = DEFAULT_DRIVE.camera_height,
    fisheye: Annotated[bool, Option(help="Use equidistant lenses, of up to 220°.")] = False,
    distortion: Annotated[
        float, Option(help="The first radial coefficient of the lenses, k1.")
    ] = DEFAULT_DRIVE.distortion,
    pitch: Annotated[
        list[float] | None,
        Option(help="Pitch the cameras down by this many degrees. Give it once, or once for each."),
    ] = None,
    roll: Annotated[
        list[float] | None,
        Option(help="Roll the cameras by this many degrees. Give it once, or once for each."),
    ] = None,
    rig: Annotated[
        str, Option(help="Copy the cameras of this bag, in place of those that options describe.")
    ] = "",
    pitch_error: Annotated[
        float, Option(help="Make the cameras look this many degrees farther down than TF says.")
    ] = 0,
    body_pitch: Annotated[
        float, Option(help="Lower the nose of the vehicle by this many degrees.")
    ] = 0,
    sway: Annotated[
        float, Option(help="Tilt the body by this many degrees for each m/s² of acceleration.")
    ] = 0,
    speed: Annotated[
        float | None, Option(help="Drive at this speed in m/s.", show_default="changing")
    ] = None,
    turn_radius: Annotated[
        float | None,
        Option(help="Drive round a circle of this radius in metres.", show_default="winding"),
    ] = None,
) -> None:
    """Write a simulated drive as a bag, with images, CameraInfo, TF and ground truth.

    Example: bev-perception simulate -o BAG --seconds 10 --cameras 4 --field-of-view 100
    """
    # Every option but the output is a field of DriveSettings.
    options = {name: value for name, value in locals().items() if name != "output"}
    settings = validated(DriveSettings, given(**options), "options")
    require_unused(output.expanduser())

    from bev_perception.bags.writer import write_bag

    write_bag(output.expanduser(), simulate_messages(settings))


def simulate_messages(settings: DriveSettings) -> "Iterator[Entry]":
    """Yield the messages of a drive, behind a progress bar."""
    from bev_perception.simulation.driving.drive import Drive

    for entries in progress_bar(Drive(settings), "Simulating", unit="frame"):
        yield from entries
