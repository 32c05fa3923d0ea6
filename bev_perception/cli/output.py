"""Where a command writes its result."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from bev_perception.atomic import staged
from bev_perception.errors import PerceptionError


@contextmanager
def text_output(path: Path | None, inputs: Iterable[Path | None]) -> Iterator[TextIO]:
    """Standard output, or a file that appears only on success and replaces no input."""
    if path is None:
        yield sys.stdout
        return
    target = path.expanduser().resolve()
    if path.expanduser().exists():
        if not target.is_file():
            raise PerceptionError(f"{path} is not a regular file")
        for source in filter(None, inputs):
            inside = target.is_relative_to(source.expanduser().resolve())
            if inside and target.suffix != ".jsonl":
                raise PerceptionError(f"{path} is part of the input: choose another name")
    with staged(target) as draft, draft.open("w", encoding="utf-8") as file:
        yield file
