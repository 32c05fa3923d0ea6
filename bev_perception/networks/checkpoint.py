"""Reads the tensors of a PyTorch checkpoint without running any of its code."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from bev_perception.errors import PerceptionError

_LISTED_FAULTS = 8


class _Inert:
    """Takes the place of the training metadata's objects, such as NumPy scalars."""

    def __init__(self, *_arguments: object) -> None:
        pass

    def __setstate__(self, _state: object) -> None:
        pass


def read_tensors(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise PerceptionError(f"{path} is not a file")
    try:
        zipped = zipfile.is_zipfile(path)
        foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipped else []
        # PyTorch knows a stand-in by its class, so each name needs its own.
        with torch.serialization.safe_globals([(type("Inert", (_Inert,), {}), n) for n in foreign]):
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipped)
    except (
        pickle.UnpicklingError,
        RuntimeError,
        ValueError,
        LookupError,
        EOFError,
        OSError,
    ) as error:
        raise PerceptionError(
            f"{path} cannot be read safely: it is incomplete, or not a PyTorch checkpoint, "
            "or it would run code when loaded"
        ) from error
    state = content.get("state_dict", content) if isinstance(content, Mapping) else None
    tensors = {
        str(key).removeprefix("module."): value
        for key, value in (state.items() if isinstance(state, Mapping) else ())
        if isinstance(value, Tensor)
    }
    if not tensors:
        raise PerceptionError(f"{path} has no tensors, at its top level or under 'state_dict'")
    return tensors


def misfits(tensors: Mapping[str, Tensor], network: nn.Module) -> list[str]:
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


def listed(faults: list[str]) -> str:
    rest = [f"and {len(faults) - _LISTED_FAULTS} more"] if len(faults) > _LISTED_FAULTS else []
    return "".join(f"\n  {fault}" for fault in faults[:_LISTED_FAULTS] + rest)
