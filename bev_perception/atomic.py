"""Files and folders that appear whole or not at all."""

import errno
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bev_perception.errors import PerceptionError

_FULL_DISK_BYTES = 1 << 20
"""The free space below which a disk counts as full."""


def require_unused(folder: Path) -> None:
    """Refuse a path that names a file, or a folder that is not empty."""
    target = folder.resolve()
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise PerceptionError(f"{folder} already exists: remove it, or choose another folder")


@contextmanager
def written_atomically(target: Path) -> Iterator[Path]:
    """Yield a path to write, which becomes `target` only if the block succeeds."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as folder:
        draft = Path(folder) / target.name
        try:
            yield draft
        except OSError as error:
            # The error names the draft, or no file, and may be about another disk.
            if error.errno == errno.ENOSPC and shutil.disk_usage(folder).free < _FULL_DISK_BYTES:
                raise OSError(error.errno, error.strerror, str(target)) from error
            raise
        draft.replace(target)
