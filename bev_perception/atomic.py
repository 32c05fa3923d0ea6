"""Files and folders that appear whole or not at all, and that one run writes at a time."""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bev_perception.errors import PerceptionError
from bev_perception.scratch import exclusive_folder, scratch_folder

PARTIAL = ".partial-"
"""The start of the name of all that is unfinished, in or beside an output."""
_FULL_DISK_BYTES = 1 << 20
"""The free space below which a disk counts as full."""
_NOT_WRITABLE = errno.EACCES, errno.EPERM, errno.EROFS
_NOT_RENAMABLE = errno.EBUSY, errno.EXDEV, *_NOT_WRITABLE


def finished_entries(folder: Path) -> list[Path]:
    """Return what a folder holds, if it exists, apart from unfinished work."""
    entries = folder.iterdir() if folder.is_dir() else ()
    return [entry for entry in entries if not entry.name.startswith(PARTIAL)]


def require_unused(folder: Path) -> None:
    """Refuse a path that names a file, or a folder that is not empty."""
    target = folder.resolve()
    if target.exists() and (not target.is_dir() or finished_entries(target)):
        raise PerceptionError(f"{folder} already exists: remove it, or choose another folder")


@contextmanager
def reserved(target: Path) -> Iterator[None]:
    """Refuse other runs that reserve the same output, for work that writes it only later."""
    with _workplace(target.resolve(), "run"):
        yield


@contextmanager
def written_atomically(target: Path) -> Iterator[Path]:
    """Yield a path to write, which becomes `target` only if the block succeeds.

    A folder that exists is filled and not replaced, since it may be a mount point.
    """
    target = target.resolve()
    with _workplace(target, "draft") as folder:
        draft = folder / target.name
        try:
            yield draft
        except OSError as error:
            # The error names the draft, or no file, and may be about another disk.
            if error.errno == errno.ENOSPC and shutil.disk_usage(folder).free < _FULL_DISK_BYTES:
                raise _about(target, error) from error
            raise
        if draft.is_dir():
            _publish_folder(draft, target)
        else:
            _publish_file(draft, target)


@contextmanager
def _workplace(target: Path, purpose: str) -> Iterator[Path]:
    """Yield a folder on the target's file system, which no other run has for that purpose."""
    if target.is_dir():
        place = target / f"{PARTIAL}{purpose}"
    else:
        name_hash = hashlib.sha256(os.fsencode(target.name)).hexdigest()
        place = target.with_name(f"{PARTIAL}{purpose}-{name_hash[:16]}")
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(exclusive_folder(place, target))
        except OSError as error:
            is_writable_file = target.is_file() and os.access(target, os.W_OK)
            if error.errno not in _NOT_WRITABLE or not is_writable_file:
                raise _about(target, error) from error
            # A single file may be mounted into a read-only container.
            folder = stack.enter_context(scratch_folder())
        yield folder


def _publish_folder(draft: Path, target: Path) -> None:
    require_unused(target)  # Someone else may have written it meanwhile.
    if not target.exists():
        draft.rename(target)
        return
    with ExitStack() as undo:
        for entry in list(draft.iterdir()):
            moved = entry.rename(target / entry.name)
            undo.callback(moved.rename, entry)
        undo.pop_all()


def _publish_file(draft: Path, target: Path) -> None:
    try:
        draft.replace(target)
    except OSError as error:
        if error.errno not in _NOT_RENAMABLE or not target.is_file():
            raise
        _overwrite(draft, target)


def _overwrite(draft: Path, target: Path) -> None:
    """Copy a draft into a file that cannot be replaced, such as a mount point."""
    old_size = target.stat().st_size
    growth = draft.stat().st_size - old_size
    with draft.open("rb") as source, target.open("r+b") as output:
        try:
            if growth > 0:  # A full disk must show before the old content is touched.
                os.posix_fallocate(output.fileno(), old_size, growth)
        except OSError as error:
            output.truncate(old_size)
            raise _about(target, error) from error
        shutil.copyfileobj(source, output)
        output.truncate()


def _about(target: Path, error: OSError) -> OSError:
    """Return the same error, but with the name that the user knows."""
    return OSError(error.errno, error.strerror, str(target))
