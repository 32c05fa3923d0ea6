"""Where a command writes its results."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from bev_perception.atomic import staged
from bev_perception.errors import PerceptionError

_RESULT_SUFFIXES = ".jsonl", ".mp4"


@contextmanager
def file_output(path: Path, inputs: Iterable[Path | None] = ()) -> Iterator[Path]:
    """A draft that becomes the file only on success. It replaces no input."""
    target = path.expanduser().resolve()
    if path.expanduser().exists():
        if not target.is_file():
            raise PerceptionError(f"{path} is not a regular file")
        for source in filter(None, inputs):
            inside = target.is_relative_to(source.expanduser().resolve())
            if inside and target.suffix not in _RESULT_SUFFIXES:
                raise PerceptionError(f"{path} is part of the input: choose another name")
    with staged(target) as draft:
        yield draft


@contextmanager
def text_output(path: Path | None, inputs: Iterable[Path | None] = ()) -> Iterator[TextIO]:
    """A file as above, or else standard output."""
    if path is None:
        yield sys.stdout
        return
    with file_output(path, inputs) as draft, draft.open("w", encoding="utf-8") as file:
        yield file
