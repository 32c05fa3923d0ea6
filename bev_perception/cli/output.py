"""Where a command writes its results."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import permutations
from pathlib import Path
from typing import TextIO

from bev_perception.atomic import staged
from bev_perception.errors import PerceptionError

_RESULT_SUFFIXES = ".jsonl", ".mp4"


def require_replaceable(path: Path, inputs: Iterable[Path | None]) -> None:
    target = path.expanduser().resolve()
    if path.expanduser().exists():
        if not target.is_file():
            raise PerceptionError(f"{path} is not a regular file")
        for source in (each.expanduser().resolve() for each in inputs if each):
            inside = target.is_relative_to(source) and target.suffix not in _RESULT_SUFFIXES
            if inside or target == source:
                raise PerceptionError(f"{path} is part of the input: choose another name")


def require_apart(*outputs: Path | None) -> None:
    for one, other in permutations([path.expanduser().resolve() for path in outputs if path], 2):
        if one.is_relative_to(other):
            raise PerceptionError(f"{one} and {other} overlap: give each output a place of its own")


@contextmanager
def file_output(path: Path, inputs: Iterable[Path | None] = ()) -> Iterator[Path]:
    """A draft that becomes the file only on success. It replaces no input."""
    require_replaceable(path, inputs)
    with staged(path.expanduser()) as draft:
        yield draft


@contextmanager
def text_output(path: Path | None, inputs: Iterable[Path | None] = ()) -> Iterator[TextIO]:
    """A file as above, or else standard output."""
    if path is None:
        yield sys.stdout
        return
    with file_output(path, inputs) as draft, draft.open("w", encoding="utf-8") as file:
        yield file
