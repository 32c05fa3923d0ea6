"""Decides which files a command may replace: its own earlier outputs, and nothing else."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import permutations
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO, NamedTuple, TextIO

from bev_perception.atomic import written_atomically
from bev_perception.errors import PerceptionError


class OutputKind(NamedTuple):
    """A kind of file that this package writes. Each is defined beside the code that writes it."""

    name: str
    """The words that complete the sentence "The file is not ..."."""
    recognises: Callable[[BinaryIO], bool]
    """A test of the content for whether this package wrote a file. A ValueError means no."""


def require_replaceable(path: Path, kind: OutputKind, inputs: Sequence[Path | None] = ()) -> None:
    """Refuse a path that names an input, or any file but an empty one or an earlier output."""
    target = path.expanduser()
    if not target.exists():
        target = target.resolve()  # A name such as "absent/../file" still leads to a file.
    try:
        status = target.stat()
    except FileNotFoundError:
        return
    if not S_ISREG(status.st_mode):
        raise PerceptionError(f"{path} is not a regular file")

    sources = [source.expanduser() for source in inputs if source]
    if any(source.exists() and source.samefile(target) for source in sources):
        raise PerceptionError(f"{path} is part of the input: choose another name")

    with target.open("rb") as file, suppress(ValueError, RecursionError):
        if status.st_size == 0 or kind.recognises(file):
            return
    raise PerceptionError(
        f"{path} already exists, and is not {kind.name}: choose another name, or remove it"
    )


def require_apart(*outputs: Path | None) -> None:
    """Refuse outputs of which one is, or lies inside, another."""
    targets = [path.expanduser().resolve() for path in outputs if path]
    for one, other in permutations(targets, 2):
        if one.is_relative_to(other):
            raise PerceptionError(f"{one} and {other} overlap: give each output a place of its own")


@contextmanager
def file_output(path: Path, kind: OutputKind, inputs: Sequence[Path | None] = ()) -> Iterator[Path]:
    """Yield a draft, which becomes the file only if the block succeeds."""
    target = path.expanduser().resolve()
    require_replaceable(path, kind, inputs)
    changed_before = _last_change(target)
    with written_atomically(target) as draft:
        yield draft
        if _last_change(target) != changed_before:  # Someone else has written it meanwhile.
            require_replaceable(target, kind, inputs)


@contextmanager
def text_output(
    path: Path | None, kind: OutputKind, inputs: Sequence[Path | None] = ()
) -> Iterator[TextIO]:
    """Yield a draft as `file_output` does, but open for text. No path means standard output."""
    if path is None:
        yield sys.stdout
        sys.stdout.flush()  # A failure would otherwise show only as Python exits.
        return
    with file_output(path, kind, inputs) as draft, draft.open("w", encoding="utf-8") as file:
        yield file


def _last_change(path: Path) -> int | None:
    """Return the time of a file's last change, or None if there is no such file."""
    return path.stat().st_ctime_ns if path.exists() else None
