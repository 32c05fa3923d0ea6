"""The disk cache of compiled kernels and TensorRT engines."""

import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from bev_perception.atomic import written_atomically

Loaded = TypeVar("Loaded")
logger = logging.getLogger(__name__)
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def cached(
    name: str, key: object, build: Callable[[], bytes], load: Callable[[bytes], Loaded | None]
) -> Loaded | None:
    """Load what `build` made for this key, building it again if it is damaged or will not load."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = root / "bev_perception" / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}"
    if os.access(path, os.R_OK):
        stored = path.read_bytes()
        checksum, content = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
        if hashlib.sha256(content).digest() == checksum and (loaded := load(content)) is not None:
            return loaded
        logger.warning("%s is damaged or stale: building it again", path)
    content = build()
    try:
        with written_atomically(path) as draft:
            draft.write_bytes(hashlib.sha256(content).digest() + content)
    except OSError as error:  # Robots often have a read-only home.
        logger.warning("%s will be built at every start (%s): set XDG_CACHE_HOME", name, error)
    return load(content)
