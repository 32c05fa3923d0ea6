"""A checkpoint's tensors, and the network that they fit."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from bev_perception.engines.model_folder import WEIGHTS_FILE, ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.networks.unpickling import unpickled

AnyNetwork = TypeVar("AnyNetwork", bound=nn.Module)
_LISTED_FAULTS = 8
_PLACES = "state_dict", "model_state", "model"


def read_tensors(path: Path) -> dict[str, Tensor]:
    return read_checkpoint(path)[0]


def read_checkpoint(path: Path) -> tuple[dict[str, Tensor], list[str]]:
    """Its tensors, and the names of its classes if mmdet has stored them."""
    if not path.is_file():
        raise PerceptionError(f"{path} is not a file")
    try:
        content = unpickled(path)
    except Exception as error:  # A damaged pickle can raise anything.
        raise PerceptionError(
            f"{path} cannot be read safely: it is incomplete, or not a PyTorch checkpoint, "
            "or it would run code when loaded"
        ) from error
    state = None
    if isinstance(content, Mapping):
        state = next((content[place] for place in _PLACES if place in content), content)
    tensors = {
        str(key).removeprefix("module."): value
        for key, value in (state.items() if isinstance(state, Mapping) else ())
        if isinstance(value, Tensor)
    }
    if not tensors:
        raise PerceptionError(
            f"{path} has no tensors, at its top level or under {', '.join(_PLACES)}"
        )
    match content.get("meta"):
        case {"dataset_meta": {"classes": [*names]}} | {"CLASSES": [*names]}:
            return tensors, list(map(str, names))
    return tensors, []


def fitted(
    checkpoint: Path, tensors: Mapping[str, Tensor], makers: Mapping[str, Callable[[], AnyNetwork]]
) -> tuple[str, AnyNetwork]:
    """The name of the network whose keys and shapes these are, and that network with them."""
    with torch.device("meta"):
        faults = {name: _misfits(tensors, make()) for name, make in makers.items()}
    name = min(faults, key=lambda name: len(faults[name]))
    if faults[name]:
        raise PerceptionError(
            f"{checkpoint} fits no known configuration. Against the closest, {name}:"
            + _listed(faults[name])
        )
    if broken := [key for key, value in tensors.items() if not value.isfinite().all()]:
        raise PerceptionError(f"{checkpoint} has NaN or infinite weights in:{_listed(broken)}")
    network = makers[name]()
    network.load_state_dict(tensors)
    return name, network.eval()


def with_stored_weights(network: AnyNetwork, model: ModelFolder) -> AnyNetwork:
    try:
        network.load_state_dict(load_file(model.path / WEIGHTS_FILE))
    except (SafetensorError, RuntimeError) as error:
        raise PerceptionError(f"{model.path / WEIGHTS_FILE} is damaged: {error}") from error
    return network.eval()


def _misfits(tensors: Mapping[str, Tensor], network: nn.Module) -> list[str]:
    """Each way in which the tensors differ from the network's own."""
    given, wanted = (
        {key: list(value.shape) for key, value in state.items() if "num_batches" not in key}
        for state in (tensors, network.state_dict())
    )
    reshaped = [key for key in wanted if given.get(key, wanted[key]) != wanted[key]]
    return [
        *(f"{key} has shape {given[key]}, not {wanted[key]}" for key in reshaped),
        *(f"{key} is missing" for key in wanted if key not in given),
        *(f"{key} is unexpected" for key in given if key not in wanted),
    ]


def _listed(faults: list[str]) -> str:
    rest = [f"and {len(faults) - _LISTED_FAULTS} more"] if len(faults) > _LISTED_FAULTS else []
    return "".join(f"\n  {fault}" for fault in faults[:_LISTED_FAULTS] + rest)
