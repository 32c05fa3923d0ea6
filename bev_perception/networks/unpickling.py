"""Opens each form of PyTorch checkpoint without running any of its code."""

import io
import pickle
import struct
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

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
    """Takes the place of the training metadata's objects, such as NumPy scalars."""

    def __init__(self, *_arguments: object) -> None:
        pass

    def __setstate__(self, _state: object) -> None:
        pass


def unpickled(path: Path) -> Any:
    """Return what `torch.save` or `pickle.dump` wrote to the file."""
    with path.open("rb") as file:
        start = file.read(len(_BEFORE_ZIP))
        file.seek(0)
        if start == _BEFORE_ZIP:
            return _read_before_zip(file)
        if not start.startswith(b"PK"):
            return _TensorUnpickler(file).load()
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    # PyTorch knows a stand-in by its class, so each name needs its own.
    with torch.serialization.safe_globals([(type("Inert", (_Inert,), {}), n) for n in foreign]):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)


def _read_before_zip(file: BinaryIO) -> Any:
    """Read the format of PyTorch before 1.6, which torch.load opens only by running its code.

    It holds five pickles: a magic number, a version, facts of the machine, the content, and the
    keys of the storages. Each storage follows, as a count and that many elements.
    """
    if file.read(len(_BEFORE_ZIP)) != _BEFORE_ZIP:
        raise pickle.UnpicklingError("the magic number is wrong")
    _TensorUnpickler(file).load()
    if not _TensorUnpickler(file).load()["little_endian"]:
        raise pickle.UnpicklingError("the numbers are big-endian")
    unpickler = _ContentUnpickler(file)
    content = unpickler.load()
    for key in _TensorUnpickler(file).load():
        storage = unpickler.unfilled.pop(key)
        [count] = struct.unpack("<q", file.read(8))
        data = file.read(storage.nbytes)
        if count != len(storage) or len(data) != storage.nbytes:
            raise pickle.UnpicklingError(f"the storage {key} is incomplete")
        storage.view(torch.uint8).numpy().data[:] = data
    if unpickler.unfilled:
        raise pickle.UnpicklingError("a storage is missing")
    return content


class _TensorUnpickler(pickle.Unpickler):
    """This reads a pickle that names nothing but tensors. A storage becomes a flat tensor."""

    def find_class(self, module: str, name: str) -> Any:
        # A pickle may set attributes on what it is given, so each function is a new one.
        allowed = (
            dict.fromkeys(_NUMPY_NAMES, _Inert)
            | _STORAGE_TYPES
            | {
                "_codecs.encode": lambda text, _encoding: text.encode("latin1"),
                "collections.OrderedDict": OrderedDict,
                "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
                "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
                "torch._utils._rebuild_tensor_v2": lambda flat, offset, size, stride, *_: (
                    flat.as_strided(size, stride, offset)
                ),
                "torch.storage._load_from_bytes": lambda data: _read_before_zip(io.BytesIO(data)),
            }
        )
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a tensor")
        return allowed[f"{module}.{name}"]


class _ContentUnpickler(_TensorUnpickler):
    """This reads the content of a file from before 1.6, whose tensors are filled afterwards."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, encoding="latin1")  # Python 2 wrote bytes as text.
        self.unfilled: dict[str, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except pickle.UnpicklingError:
            return _Inert

    def persistent_load(self, description: Any) -> Tensor:
        _, dtype, key, _device, count, view = description
        if view is not None:
            raise pickle.UnpicklingError("views of storages are from before PyTorch 0.4")
        if key not in self.unfilled:
            self.unfilled[key] = torch.empty(count, dtype=dtype)
        return self.unfilled[key]
