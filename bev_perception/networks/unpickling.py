"""Opens each form of PyTorch checkpoint without running any of its code."""

import io
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch

_BEFORE_ZIP = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)
_NUMPY_NAMES = [
    "numpy.dtype",
    "numpy.ndarray",
    *(
        f"numpy.{core}.{name}"
        for core in ("core", "_core")
        for name in ("multiarray.scalar", "multiarray._reconstruct", "numeric._frombuffer")
    ),
]


class _Inert:
    """Takes the place of the training metadata's objects, such as NumPy scalars."""

    def __init__(self, *_arguments: object) -> None:
        pass

    def __setstate__(self, _state: object) -> None:
        pass


def _storage(data: bytes) -> Any:
    return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)


class _TensorUnpickler(pickle.Unpickler):
    """For what `pickle.dump` wrote, which torch.load cannot read."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = dict.fromkeys(_NUMPY_NAMES, _Inert) | {
            "_codecs.encode": lambda text, _encoding: text.encode("latin1"),
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch._utils._rebuild_tensor_v2": lambda *parts: torch._utils._rebuild_tensor(
                *parts[:4]
            ),
            "torch.storage._load_from_bytes": lambda data: _storage(data),
        }
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a tensor")
        return allowed[f"{module}.{name}"]


def unpickled(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(len(_BEFORE_ZIP))
        if not (zipped := start.startswith(b"PK")) and start != _BEFORE_ZIP:
            file.seek(0)
            return _TensorUnpickler(file).load()
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipped else _NUMPY_NAMES
    # PyTorch knows a stand-in by its class, so each name needs its own.
    with torch.serialization.safe_globals([(type("Inert", (_Inert,), {}), n) for n in foreign]):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=zipped)
