"""The commands that make a model folder of a checkpoint, and keypoints of meshes."""

import json
import logging
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bev_perception import extras
from bev_perception.atomic import require_unused
from bev_perception.cli.options import NewModel, given, parse_size
from bev_perception.errors import PerceptionError
from bev_perception.output_files import OutputKind, text_output
from bev_perception.results.poses.objects import KEYPOINTS_FILE

logger = logging.getLogger(__name__)
_KEYPOINTS = OutputKind("empty", lambda _: False)
"""Earlier keypoints are never replaced, since weights are of no use without theirs."""


class Units(str, Enum):
    MM = "mm"
    CM = "cm"
    M = "m"

    @property
    def metres(self) -> float:
        return {"mm": 0.001, "cm": 0.01, "m": 1.0}[self.value]


MeshUnits = Annotated[Units, Option(help="The unit of length in the meshes.", case_sensitive=False)]


def import_checkpoint(
    checkpoint: Annotated[
        Path, Argument(help="A PyTorch checkpoint of BEVDet, PVN3D, SOLOv2 or Faster R-CNN.")
    ],
    output: NewModel,
    keypoints: Annotated[
        Path | None,
        Option(
            help="Read the keypoints of PVN3D's objects from this file.",
            show_default=f"{KEYPOINTS_FILE} beside the checkpoint",
        ),
    ] = None,
    object_name: Annotated[
        str | None,
        Option(
            "--object",
            help="The name or id of the object that a one-object PVN3D checkpoint knows.",
            show_default="from the file's name",
        ),
    ] = None,
    meshes: Annotated[
        Path | None,
        Option(help="Store points of the meshes in this folder, for ICP and for scoring poses."),
    ] = None,
    units: MeshUnits = Units.MM,
    size: Annotated[
        str | None,
        Option(help="PVN3D scales frames to fit this width and height.", show_default="640x480"),
    ] = None,
    classes: Annotated[
        Path | None, Option(help="Read a 2D model's class names from this file, one on each line.")
    ] = None,
    side_limits: Annotated[
        str | None,
        Option(
            help="A 2D model scales images to these limits on their longer and shorter side.",
            show_default="1333x800",
        ),
    ] = None,
    norm_epsilon: Annotated[
        float | None, Option(min=0, help="The epsilon with which a 2D model's batch norm trained.")
    ] = None,
) -> None:
    """Turn a checkpoint into a model folder.

    Example: bev-perception import bevdet-r50-4d-depth-cbgs.pth -o MODEL
    """
    from bev_perception.cli.families import family_of_checkpoint
    from bev_perception.seam.requests import ImportRequest

    checkpoint = checkpoint.expanduser()
    target = output.expanduser()
    require_unused(target)
    options = given(
        keypoints=keypoints,
        object=object_name,
        meshes=meshes,
        size=parse_size(size) if size else None,
        classes=classes,
        side_limits=parse_size(side_limits) if side_limits else None,
        norm_epsilon=norm_epsilon,
    )
    with extras.installed_by(extras.TORCH):
        from bev_perception.networks.checkpoint import read_checkpoint

        tensors, class_names = read_checkpoint(checkpoint)
        family = family_of_checkpoint(tensors)
        for option in options:
            if option not in family.import_options:
                flag = "--" + option.replace("_", "-")
                raise PerceptionError(f"{flag} is not for {checkpoint}'s kind of model")
        request = ImportRequest(checkpoint, tensors, class_names, target, options, units.metres)
        name = family.import_checkpoint(request)
    logger.info("Imported %s into %s", name, output)


def keypoints(
    meshes: Annotated[
        list[Path], Argument(help="The PLY, OBJ or STL files, in the order of the labels.")
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="Write the keypoints to this file.",
            show_default="standard output",
        ),
    ] = None,
    units: MeshUnits = Units.MM,
    symmetric: Annotated[
        list[str] | None,
        Option(help="Mark the mesh of this name as symmetric. Repeat the option for more."),
    ] = None,
) -> None:
    """Choose keypoints on your own meshes, to train PVN3D with and to import it with.

    Example: bev-perception keypoints mug.ply bowl.ply --symmetric bowl -o keypoints.json
    """
    from bev_perception.results.poses.meshes import describe

    files = [mesh.expanduser() for mesh in meshes]
    marked = set(symmetric or ())
    if unknown := marked - {file.stem for file in files}:
        raise PerceptionError(f"no mesh is named {', '.join(sorted(unknown))}: give a file's stem")
    with text_output(output, _KEYPOINTS, files) as text:
        lines = []
        for number, file in enumerate(files, start=1):
            described = describe(file, units.metres, symmetric=file.stem in marked)
            lines.append(f'  "{number}": {json.dumps(described.model_dump())}')
        text.write("{\n" + ",\n".join(lines) + "\n}\n")
