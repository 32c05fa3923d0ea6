"""Makes a model folder from a PVN3D checkpoint and its objects' keypoints."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from bev_perception.arrays import Array
from bev_perception.engines.model_folder import Port
from bev_perception.errors import PerceptionError
from bev_perception.networks.checkpoint import load_fitting_network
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

_CLASS_BIASES = "SEG_layer.3.conv.bias"
"""The key of a tensor with one value for each object, and one for the background."""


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
    """Return the network with a checkpoint's tensors. `options` are fields of `Pvn3dConfig`.

    A checkpoint of one object follows the LineMOD recipe, and any other that of YCB-Video.
    """
    objects = read_objects(keypoints)
    count = len(objects)
    if _CLASS_BIASES in tensors:
        count = tensors[_CLASS_BIASES].numel() - 1

    if count == 1:
        objects = _pick_object(objects, object_name, checkpoint)
    elif object_name:
        raise PerceptionError(f"{checkpoint} knows {count} objects: leave out --object")
    elif count != len(objects):
        raise PerceptionError(
            f"{checkpoint} knows {count} objects, and {keypoints} describes {len(objects)}"
        )

    variant = "linemod" if count == 1 else "ycb"
    config = validated(Pvn3dConfig, {"variant": variant, "objects": objects, **options}, "options")
    used = {key: value for key, value in tensors.items() if not key.startswith(UNUSED)}
    _, network = load_fitting_network(checkpoint, used, {"PVN3D": lambda: Pvn3d(config)})
    return network


def _pick_object(
    objects: dict[int, RigidObject], name: str | None, checkpoint: Path
) -> dict[int, RigidObject]:
    """Return only the object that a checkpoint of one object is of.

    The user gives its name or its id. Otherwise, the file's name must start with `NAME_pvn3d`.
    """
    if len(objects) == 1 and not name:
        return objects
    name_in_file = checkpoint.name.partition("_pvn3d")[0]
    wanted = (name or name_in_file).strip().lower()
    for object_id, rigid_object in objects.items():
        has_name = wanted == rigid_object.name.lower()
        has_id = bool(name) and wanted.lstrip("0") == str(object_id)
        if has_name or has_id:
            return {object_id: rigid_object}
    names = ", ".join(rigid_object.name for rigid_object in objects.values())
    raise PerceptionError(f"{checkpoint} is of one object: give --object with one of {names}")


@torch.no_grad()
def write_model(network: Pvn3d, target: Path, surfaces: Mapping[str, Array] | None = None) -> str:
    """Write the network as a model folder, and return the model's name."""
    # The PReLUs run in an operator and not in a stage, so their slopes go into the configuration.
    slopes = tuple(
        network.get_parameter(f"cnn.model.up_{index}.conv.3.weight").item() for index in (1, 2, 3)
    )
    config = network.config.model_copy(update={"slopes": slopes})
    stages = [*_image_stages(network), *_cloud_stages(network), _heads_stage(network)]
    name = f"{FAMILY}-{config.variant}"
    with new_model(target, FAMILY, name, config, network, stages) as folder:
        if surfaces:
            write_surfaces(folder, surfaces)
    return name


def _image_stages(network: Pvn3d) -> list[StageExport]:
    """Return the stages of the image branch, each of which ends in the taps of a doubling."""
    width, height = network.config.input_size
    byte_pattern = (128 + 50 * NOISE).clip(0, 255).round()
    colour = Port(shape=(height, width, 3)), byte_pattern
    stages = [StageExport("image", ImageStage(network), {"colour": colour}, ["taps"])]
    for index, stride in ((2, 4), (3, 2)):
        taps = TapsStage(network, index)
        doubled = _feature_input(height // stride, width // stride, taps.products)
        stages.append(StageExport(f"up{index}", taps, {"doubled": doubled}, ["taps"]))
    return stages


def _cloud_stages(network: Pvn3d) -> list[StageExport]:
    """Return each level's abstraction and propagation. The heads hold level 0's propagation."""
    levels = network.config.levels
    stages = []
    for index, level in enumerate(levels):
        abstraction = AbstractionStage(network, index)
        near_points, far_points = BALL_NEIGHBOURS
        balls = {
            "near": _feature_input(level.centres, near_points, abstraction.near[0]),
            "far": _feature_input(level.centres, far_points, abstraction.far[0]),
        }
        stages.append(StageExport(f"abstraction{index}", abstraction, balls, ["own"]))
        if index > 0:
            propagation = PropagationStage(network, index)
            inputs = {"joined": _feature_input(levels[index - 1].centres, 1, propagation.mlp[0])}
            stages.append(StageExport(f"propagation{index}", propagation, inputs, ["known"]))
    return stages


def _heads_stage(network: Pvn3d) -> StageExport:
    heads = HeadsStage(network)
    inputs = {
        "image": _feature_input(network.config.points, 1, heads.image),
        "joined": _feature_input(network.config.points, 1, heads.cloud[0]),
    }
    return StageExport("heads", heads, inputs, ["logits", "offsets"])


def _feature_input(rows: int, columns: int, first_layer: nn.Module) -> tuple[Port, Array]:
    """Return the port of a feature map that goes into this layer, and its self-check's pattern."""
    channels = first_layer.get_parameter("weight").shape[1]
    return Port(shape=(rows, columns, channels)), abs(NOISE)
