"""The commands that make a model folder of a checkpoint, and keypoints of meshes."""

import json
import logging
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bev_perception import extras
from bev_perception.atomic import require_unused
from bev_perception.cli.options import NewModel, given, typed_size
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


MeshUnits = Annotated[Units, Option(help="Of the meshes.", case_sensitive=False)]


def import_checkpoint(
    checkpoint: Annotated[Path, Argument(help="Of BEVDet, PVN3D, SOLOv2 or Faster R-CNN.")],
    output: NewModel,
    keypoints: Annotated[
        Path | None, Option(help="PVN3D's objects.", show_default=f"{KEYPOINTS_FILE} beside it")
    ] = None,
    object_name: Annotated[
        str | None,
        Option("--object", help="A LineMOD name or id.", show_default="from the file's name"),
    ] = None,
    meshes: Annotated[Path | None, Option(help="PVN3D's, for ICP and for scoring bags.")] = None,
    units: MeshUnits = Units.MM,
    size: Annotated[
        str | None, Option(help="That PVN3D scales frames to fit.", show_default="640x480")
    ] = None,
    classes: Annotated[Path | None, Option(help="A 2D model's class names, one a line.")] = None,
    side_limits: Annotated[
        str | None, Option(help="Of a 2D model's training, such as 1333x800.")
    ] = None,
    norm_epsilon: Annotated[float | None, Option(min=0, help="Of a 2D model's batch norm.")] = None,
) -> None:
    """Turn a checkpoint into a model folder."""
    checkpoint, target = checkpoint.expanduser(), output.expanduser()
    require_unused(target)
    with extras.installed_by(extras.TORCH):
        from bev_perception.bevdet.pytorch import importing as bevdet_import
        from bev_perception.instances.pytorch import importing as instances_import
        from bev_perception.networks.checkpoint import read_checkpoint
        from bev_perception.pvn3d.pytorch import importing as pvn3d_import

        tensors, names = read_checkpoint(checkpoint)
        is_pose, is_2d = pvn3d_import.is_pvn3d(tensors), instances_import.is_instances(tensors)
        of_poses = given(keypoints=keypoints, object=object_name, meshes=meshes, size=size)
        of_2d = given(classes=classes, side_limits=side_limits, norm_epsilon=norm_epsilon)
        if foreign := [*([] if is_pose else of_poses), *([] if is_2d else of_2d)]:
            raise PerceptionError(
                f"--{foreign[0].replace('_', '-')} is not for {checkpoint}'s kind of model"
            )
        if is_pose:
            described = (keypoints or checkpoint.with_name(KEYPOINTS_FILE)).expanduser()
            options = given(input_size=size and typed_size(size))
            poser = pvn3d_import.load_pvn3d(checkpoint, tensors, described, object_name, **options)
            surfaces = (
                _surfaces(meshes.expanduser(), poser.config.objects, units) if meshes else None
            )
            name = pvn3d_import.write_model(poser, target, surfaces)
        elif is_2d:
            limits = side_limits and sorted(typed_size(side_limits), reverse=True)
            options = given(side_limits=limits, norm_epsilon=norm_epsilon)
            names = _names(classes.expanduser()) if classes else names
            network = instances_import.load_instances(checkpoint, tensors, names, **options)
            name = instances_import.write_model(network, target)
        else:
            name, detector = bevdet_import.load_official(checkpoint, tensors)
            bevdet_import.write_model(detector, name, target)
    logger.info("Imported %s into %s", name, output)


def _names(file: Path) -> list[str]:
    try:
        names = [line.strip() for line in file.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeError as error:
        raise PerceptionError(f"{file} is not UTF-8 text") from error
    if not names:
        raise PerceptionError(f"{file} names no class")
    return names


def _surfaces(folder: Path, objects: Any, units: Units) -> dict[str, Any]:
    from bev_perception.results.poses.meshes import read_meshes, surface_points

    return {n: surface_points(m) for n, m in read_meshes(folder, objects, units.metres).items()}


def keypoints(
    meshes: Annotated[
        list[Path], Argument(help="PLY, OBJ or STL files, in the order of the labels.")
    ],
    output: Annotated[Path | None, Option("--output", "-o", show_default="stdout")] = None,
    units: MeshUnits = Units.MM,
    symmetric: Annotated[
        list[str] | None, Option(help="The name of a symmetric one. Repeat it for more.")
    ] = None,
) -> None:
    """Choose keypoints on your own meshes, to train PVN3D with and to import it with."""
    from bev_perception.results.poses.meshes import describe

    files, marked = [mesh.expanduser() for mesh in meshes], set(symmetric or ())
    if unknown := marked - {file.stem for file in files}:
        raise PerceptionError(f"no mesh is named {', '.join(sorted(unknown))}: give a file's stem")
    with text_output(output, _KEYPOINTS, files) as text:
        objects = [describe(file, units.metres, symmetric=file.stem in marked) for file in files]
        lines = (f'  "{id}": {json.dumps(each.model_dump())}' for id, each in enumerate(objects, 1))
        text.write("{\n" + ",\n".join(lines) + "\n}\n")
