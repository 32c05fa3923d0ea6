"""Opening each form of PyTorch checkpoint without running any of its code."""

import io
import pickle
import struct
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

_ZIP_MAGIC = b"PK"
_LEGACY_MAGIC = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)
"""The first bytes of a checkpoint from before PyTorch 1.6. Later ones are zip files."""
_STORAGE_COUNT = struct.Struct("<q")
_NUMPY_NAMES = [
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray.scalar",
    "numpy.core.multiarray._reconstruct",
    "numpy.core.numeric._frombuffer",
    "numpy._core.multiarray.scalar",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.numeric._frombuffer",
]
_STORAGE_TYPES = {
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.BoolStorage": torch.bool,
    "torch.ByteStorage": torch.uint8,
    "torch.CharStorage": torch.int8,
    "torch.DoubleStorage": torch.float64,
    "torch.FloatStorage": torch.float32,
    "torch.HalfStorage": torch.float16,
    "torch.IntStorage": torch.int32,
    "torch.LongStorage": torch.int64,
    "torch.ShortStorage": torch.int16,
}


class _Inert:
    """A stand-in for the training metadata's objects, such as NumPy scalars."""

    def __init__(self, *_arguments: object) -> None:
        pass

    def __setstate__(self, _state: object) -> None:
        pass


def unpickle(path: Path) -> Any:
    """Return what `torch.save` or `pickle.dump` wrote to the file."""
    with path.open("rb") as file:
        start = file.read(len(_LEGACY_MAGIC))
        file.seek(0)
        if start == _LEGACY_MAGIC:
            return _read_legacy(file)
        if not start.startswith(_ZIP_MAGIC):
            return _TensorUnpickler(file).load()
    return _read_zip(path)


def _read_zip(path: Path) -> Any:
    """Read PyTorch's current format, with an inert stand-in for each name that is not safe."""
    unsafe_names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    # PyTorch knows a stand-in by its class, so each name needs its own.
    stand_ins: list[Any] = [(type("Inert", (_Inert,), {}), name) for name in unsafe_names]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)


def _read_legacy(file: BinaryIO) -> Any:
    """Read the format of PyTorch before 1.6, which torch.load opens only by running its code.

    It holds five pickles: a magic number, a version, facts of the machine, the content, and the
    keys of the storages. Each storage follows, as a count and that many elements.
    """
    if file.read(len(_LEGACY_MAGIC)) != _LEGACY_MAGIC:
        raise pickle.UnpicklingError("the magic number is wrong")
    _version = _TensorUnpickler(file).load()
    machine = _TensorUnpickler(file).load()
    if not machine["little_endian"]:
        raise pickle.UnpicklingError("the numbers are big-endian")
    unpickler = _ContentUnpickler(file)
    content = unpickler.load()

    storage_keys = _TensorUnpickler(file).load()
    for key in storage_keys:
        storage = unpickler.unfilled.pop(key)
        [count] = _STORAGE_COUNT.unpack(file.read(_STORAGE_COUNT.size))
        data = file.read(storage.nbytes)
        if count != len(storage) or len(data) != storage.nbytes:
            raise pickle.UnpicklingError(f"the storage {key} is incomplete")
        storage.view(torch.uint8).numpy().data[:] = data
    if unpickler.unfilled:
        raise pickle.UnpicklingError("a storage is missing")
    return content


class _TensorUnpickler(pickle.Unpickler):
    """A reader of pickles that name nothing but tensors. A storage becomes a flat tensor."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = _allowed_globals()
        full_name = f"{module}.{name}"
        if full_name not in allowed:
            raise pickle.UnpicklingError(f"{full_name} is no part of a tensor")
        return allowed[full_name]


def _allowed_globals() -> dict[str, Any]:
    """Return what a pickle is given for each name that it may use.

    A pickle may set attributes on what it is given, so each call makes new functions.
    """

    def rebuild_tensor(storage: Tensor, offset: int, size: Any, stride: Any, *_: object) -> Tensor:
        return storage.as_strided(size, stride, offset)

    return {
        **dict.fromkeys(_NUMPY_NAMES, _Inert),
        **_STORAGE_TYPES,
        "_codecs.encode": lambda text, _encoding: text.encode("latin1"),
        "collections.OrderedDict": OrderedDict,
        "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
        "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
        "torch._utils._rebuild_tensor_v2": rebuild_tensor,
        "torch.storage._load_from_bytes": lambda data: _read_legacy(io.BytesIO(data)),
    }


class _ContentUnpickler(_TensorUnpickler):
    """A reader of the content of a legacy checkpoint, whose tensors are filled afterwards."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, encoding="latin1")  # Python 2 wrote bytes as text.
        self.unfilled: dict[str, Tensor] = {}
        """The storages that the content uses and whose data is still to come, by key."""

    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except pickle.UnpicklingError:
            return _Inert

    def persistent_load(self, description: Any) -> Tensor:
        """Return the flat tensor that stands for a storage."""
        _tag, dtype, key, _device, count, view = description
        if view is not None:
            raise pickle.UnpicklingError("views of storages are from before PyTorch 0.4")
        if key not in self.unfilled:
            self.unfilled[key] = torch.empty(count, dtype=dtype)
        return self.unfilled[key]
