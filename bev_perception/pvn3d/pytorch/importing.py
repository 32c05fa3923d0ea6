"""From a PVN3D checkpoint and its objects' keypoints to a model folder."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from bev_perception.arrays import Array
from bev_perception.engines.model_folder import Port
from bev_perception.errors import PerceptionError
from bev_perception.networks.checkpoint import fitted
from bev_perception.networks.export import NOISE, StageExport, new_model
from bev_perception.pvn3d.config import BALL_NEIGHBOURS, FAMILY, Pvn3dConfig
from bev_perception.pvn3d.pytorch.pvn3d import UNUSED, Pvn3d
from bev_perception.pvn3d.pytorch.stages import (
    AbstractionStage,
    HeadsStage,
    ImageStage,
    PropagationStage,
    TapsStage,
)
from bev_perception.pvn3d.surfaces import write_surfaces
from bev_perception.results.poses.objects import KEYPOINTS_FILE, RigidObject, read_objects
from bev_perception.seam.requests import ImportRequest
from bev_perception.validation import validated

_CLASSES = "SEG_layer.3.conv.bias"


def import_checkpoint(request: ImportRequest) -> str:
    """Write the model folder, with the surfaces of any meshes, and return the model's name."""
    options = request.options
    keypoints = options.get("keypoints") or request.checkpoint.with_name(KEYPOINTS_FILE)
    changes = {"input_size": options["size"]} if "size" in options else {}
    network = load_pvn3d(
        request.checkpoint,
        request.tensors,
        keypoints.expanduser(),
        options.get("object"),
        **changes,
    )
    surfaces = None
    if "meshes" in options:
        from bev_perception.results.poses.meshes import read_meshes, surface_points

        folder = options["meshes"].expanduser()
        meshes = read_meshes(folder, network.config.objects, request.mesh_unit)
        surfaces = {name: surface_points(mesh) for name, mesh in meshes.items()}
    return write_model(network, request.target, surfaces)


def load_pvn3d(
    checkpoint: Path,
    tensors: Mapping[str, Tensor],
    keypoints: Path,
    object_name: str | None = None,
    **options: object,
) -> Pvn3d:
    """A checkpoint of one object follows the LineMOD recipe, and any other that of YCB-Video."""
    objects = read_objects(keypoints)
    count = tensors[_CLASSES].numel() - 1 if _CLASSES in tensors else len(objects)
    if count == 1:
        objects = _only(objects, object_name, checkpoint)
    elif object_name:
        raise PerceptionError(f"{checkpoint} knows {count} objects: leave out --object")
    elif count != len(objects):
        raise PerceptionError(
            f"{checkpoint} knows {count} objects, and {keypoints} describes {len(objects)}"
        )
    values = {"variant": "linemod" if count == 1 else "ycb", "objects": objects, **options}
    config = validated(Pvn3dConfig, values, "options")
    used = {key: value for key, value in tensors.items() if not key.startswith(UNUSED)}
    return fitted(checkpoint, used, {"PVN3D": lambda: Pvn3d(config)})[1]


def _only(objects: dict[int, RigidObject], name: str | None, file: Path) -> dict[int, RigidObject]:
    if len(objects) == 1 and not name:
        return objects
    wanted = (name or file.name.partition("_pvn3d")[0]).strip().lower()
    for id, each in objects.items():
        if wanted == each.name.lower() or (name and wanted.lstrip("0") == str(id)):
            return {id: each}
    names = ", ".join(each.name for each in objects.values())
    raise PerceptionError(f"{file} is of one object: give --object with one of {names}")


@torch.no_grad()
def write_model(network: Pvn3d, target: Path, surfaces: Mapping[str, Array] | None = None) -> str:
    """Returns the model's name."""
    slopes = [network.get_parameter(f"cnn.model.up_{n}.conv.3.weight").item() for n in (1, 2, 3)]
    config, levels = (
        network.config.model_copy(update={"slopes": tuple(slopes)}),
        network.config.levels,
    )
    (width, height), counts = config.input_size, [config.points, *(each.centres for each in levels)]

    def port(rows: int, columns: int, first: torch.nn.Module) -> tuple[Port, Array]:
        return Port(shape=(rows, columns, first.get_parameter("weight").shape[1])), abs(NOISE)

    colour = Port(shape=(height, width, 3)), (128 + 50 * NOISE).clip(0, 255).round()
    stages = [StageExport("image", ImageStage(network), {"colour": colour}, ["taps"])]
    for index, stride in ((2, 4), (3, 2)):
        taps = TapsStage(network, index)
        inputs = {"doubled": port(height // stride, width // stride, taps.products)}
        stages += [StageExport(f"up{index}", taps, inputs, ["taps"])]
    for index, level in enumerate(levels):
        down = AbstractionStage(network, index)
        near, far = (port(level.centres, count, down.near[0]) for count in BALL_NEIGHBOURS)
        stages += [StageExport(f"abstraction{index}", down, {"near": near, "far": far}, ["own"])]
        if index:
            up = PropagationStage(network, index)
            inputs = {"joined": port(counts[index], 1, up.mlp[0])}
            stages += [StageExport(f"propagation{index}", up, inputs, ["known"])]
    heads = HeadsStage(network)
    inputs = {
        "image": port(config.points, 1, heads.image),
        "joined": port(config.points, 1, heads.cloud[0]),
    }
    stages += [StageExport("heads", heads, inputs, ["logits", "offsets"])]

    name = f"{FAMILY}-{config.variant}"
    with new_model(target, FAMILY, name, config, network, stages) as folder:
        if surfaces:
            write_surfaces(folder, surfaces)
    return name
