"""Folders for work in progress, which do not outlive their process, even if it is killed."""

import errno
import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bev_perception.errors import PerceptionError

_REMOVE_AT_END_OF_INPUT = 'trap "" HUP INT TERM; read -r _; command -p rm -rf -- "$0"'


class BusyError(PerceptionError):
    """Another run is at work in the same place."""


@contextmanager
def scratch_folder(prefix: str = "bev-perception-") -> Iterator[Path]:
    """Yield a new folder in TMPDIR, which is removed after the block."""
    folder = Path(tempfile.mkdtemp(prefix=prefix)).absolute()
    with _removed_afterwards(folder):
        yield folder


@contextmanager
def exclusive_folder(folder: Path, output: Path) -> Iterator[Path]:
    """Yield an empty folder inside `folder`, which only one run at a time can have for `output`.

    What a power loss or the end of a container has left there is removed first.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(folder / "lock", output) as lock, _removed_afterwards(folder, [lock]):
            work = folder / "work"
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            # A name of its own keeps runs apart on a file system that has no locks.
            yield Path(tempfile.mkdtemp(dir=work))
    finally:
        with suppress(OSError):
            folder.rmdir()  # NFS keeps a folder for as long as a file of it is open.


@contextmanager
def _locked(file: Path, output: Path) -> Iterator[int]:
    """Yield the descriptor that holds a file's lock, or refuse if another run holds it."""
    busy = BusyError(f"another run is writing {output}: wait for it, or choose another name")
    with file.open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy from None
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
        if not os.fstat(lock.fileno()).st_nlink:  # Its holder has only just finished.
            raise busy
        yield lock.fileno()


@contextmanager
def _removed_afterwards(folder: Path, locks: Sequence[int] = ()) -> Iterator[None]:
    """Remove a folder after the block. If this process dies first, a waiting shell does so.

    The shell shares the `locks`, so that no other run starts in what it is removing.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", _REMOVE_AT_END_OF_INPUT, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=locks,
        start_new_session=True,  # A signal to the whole process group must not reach it.
    ) as shell:
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            shell.kill()
