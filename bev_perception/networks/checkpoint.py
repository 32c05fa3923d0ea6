"""Reading a checkpoint's tensors, and loading them into the network that they fit."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load as load_safetensors
from torch import Tensor, nn

from bev_perception.engines.model_folder import WEIGHTS_FILE, ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.networks.unpickling import unpickle

AnyNetwork = TypeVar("AnyNetwork", bound=nn.Module)
_MOST_LISTED_FAULTS = 8
_STATE_KEYS = ("state_dict", "model_state", "model")
"""The keys under which a checkpoint may keep its tensors, if they are not at its top level."""


def read_checkpoint(path: Path) -> tuple[dict[str, Tensor], list[str]]:
    """Return a checkpoint's tensors, and the names of its classes if mmdet has stored them."""
    if not path.is_file():
        raise PerceptionError(f"{path} is not a file")
    try:
        content = unpickle(path)
    except Exception as error:  # A damaged pickle can raise anything.
        raise PerceptionError(
            f"{path} cannot be read safely: it is incomplete, or not a PyTorch checkpoint, "
            "or it would run code when loaded"
        ) from error
    tensors = _find_tensors(content)
    if not tensors:
        raise PerceptionError(
            f"{path} has no tensors, at its top level or under {', '.join(_STATE_KEYS)}"
        )
    return tensors, _class_names(content)


def _find_tensors(content: Any) -> dict[str, Tensor]:
    """Return the network's tensors, without the prefix that parallel training gives their names."""
    if not isinstance(content, Mapping):
        return {}
    state = content
    for key in _STATE_KEYS:
        if key in content:
            state = content[key]
            break
    if not isinstance(state, Mapping):
        return {}
    return {
        str(name).removeprefix("module."): value
        for name, value in state.items()
        if isinstance(value, Tensor)
    }


def _class_names(content: Mapping[str, Any]) -> list[str]:
    match content.get("meta"):
        case {"dataset_meta": {"classes": [*names]}} | {"CLASSES": [*names]}:
            return [str(name) for name in names]
    return []


def load_fitting_network(
    checkpoint: Path, tensors: Mapping[str, Tensor], makers: Mapping[str, Callable[[], AnyNetwork]]
) -> tuple[str, AnyNetwork]:
    """Find the network that has these keys and shapes, and load the tensors into it.

    `makers` holds a function that builds each candidate. Return the name of the one that fits, and
    its network in evaluation mode. `checkpoint` only names the file in messages.
    """
    with torch.device("meta"):  # The candidates then take no memory.
        misfits = {name: _misfits(tensors, make()) for name, make in makers.items()}
    closest = min(misfits, key=lambda name: len(misfits[name]))
    if misfits[closest]:
        raise PerceptionError(
            f"{checkpoint} fits no known configuration. Against the closest, {closest}:"
            + _listing(misfits[closest])
        )
    not_finite = [key for key, tensor in tensors.items() if not tensor.isfinite().all()]
    if not_finite:
        raise PerceptionError(f"{checkpoint} has NaN or infinite weights in:{_listing(not_finite)}")
    network = makers[closest]()
    network.load_state_dict(tensors)
    return closest, network.eval()


def load_stored_weights(network: AnyNetwork, model: ModelFolder) -> AnyNetwork:
    """Load a model folder's weights into the network, and return it in evaluation mode."""
    file = model.path / WEIGHTS_FILE
    try:
        network.load_state_dict(load_safetensors(file.read_bytes()))
    except (SafetensorError, RuntimeError) as error:
        raise PerceptionError(f"{file} is damaged: {error}") from error
    return network.eval()


def _misfits(tensors: Mapping[str, Tensor], network: nn.Module) -> list[str]:
    """Describe each way in which the tensors differ from the network's own."""
    given = _shapes(tensors)
    wanted = _shapes(network.state_dict())
    reshaped = [
        f"{key} has shape {given[key]}, not {shape}"
        for key, shape in wanted.items()
        if key in given and given[key] != shape
    ]
    missing = [f"{key} is missing" for key in wanted if key not in given]
    unexpected = [f"{key} is unexpected" for key in given if key not in wanted]
    return reshaped + missing + unexpected


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, list[int]]:
    """Return each tensor's shape, leaving out the batch norms' counters, which are optional."""
    return {key: list(tensor.shape) for key, tensor in tensors.items() if "num_batches" not in key}


def _listing(faults: list[str]) -> str:
    """Return the first faults as indented lines, with a count of the others."""
    lines = faults[:_MOST_LISTED_FAULTS]
    if len(faults) > len(lines):
        lines.append(f"and {len(faults) - len(lines)} more")
    return "".join(f"\n  {line}" for line in lines)
