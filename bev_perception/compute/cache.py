"""The disk cache of compiled kernels and TensorRT engines."""

import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from bev_perception.atomic import written_atomically
from bev_perception.scratch import BusyError

Loaded = TypeVar("Loaded")
logger = logging.getLogger(__name__)

_CHECKSUM_BYTES = hashlib.sha256().digest_size
"""The length of the checksum that each file starts with."""
_KEY_DIGITS = 24
"""The number of hexadecimal digits of a key's hash that go into the file's name."""


def cached(
    name: str, key: object, build: Callable[[], bytes], load: Callable[[bytes], Loaded | None]
) -> Loaded | None:
    """Load what `build` made for this key, building it again if it is damaged or will not load.

    `load` returns None for content that it cannot use. Keys are told apart by their `repr`.
    """
    path = _entry_path(name, key)
    if os.access(path, os.R_OK):
        loaded = _load_entry(path, load)
        if loaded is not None:
            return loaded
        logger.warning("%s is damaged or stale: building it again", path)

    content = build()
    try:
        with written_atomically(path) as draft:
            draft.write_bytes(_checksum(content) + content)
    except BusyError:
        pass  # Another process is saving the same content.
    except OSError as error:  # Robots often have a read-only home.
        logger.warning("%s will be built at every start (%s): set XDG_CACHE_HOME", name, error)
    return load(content)


def _entry_path(name: str, key: object) -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or _home() / ".cache")
    key_hash = hashlib.sha256(repr(key).encode()).hexdigest()
    return root / "bev_perception" / f"{name}-{key_hash[:_KEY_DIGITS]}"


def _home() -> Path:
    try:
        return Path.home()
    except RuntimeError:  # A container's user may have no home, and so no cache.
        return Path(os.devnull)


def _load_entry(path: Path, load: Callable[[bytes], Loaded | None]) -> Loaded | None:
    """Load a file's content, or return None if it does not match its checksum."""
    entry = path.read_bytes()
    content = entry[_CHECKSUM_BYTES:]
    if _checksum(content) != entry[:_CHECKSUM_BYTES]:
        return None
    return load(content)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
