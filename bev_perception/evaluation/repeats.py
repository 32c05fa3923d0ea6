"""Finds the recordings that are given more than once, under whatever name."""

import filecmp
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bev_perception.errors import PerceptionError
from bev_perception.recordings.files import recorded_files

logger = logging.getLogger(__name__)


def without_repeats(paths: Sequence[Path]) -> list[Path]:
    """Return each recording once, be it repeated by its name, by a link or by an exact copy.

    Recordings that share only some of their files are refused.
    """
    kept = []
    kept_by_sizes: dict[tuple[int, ...], list[tuple[Path, list[Path]]]] = defaultdict(list)
    owners: dict[Path, Path] = {}
    for path in dict.fromkeys(paths):
        try:
            files = [file.resolve() for file in recorded_files(path) if file.is_file()]
            alike = kept_by_sizes[tuple(file.stat().st_size for file in files)]
            original = next((other for other, theirs in alike if _equal(files, theirs)), None)
        except (PerceptionError, OSError):  # Reading it will say why.
            kept.append(path)
            continue
        if original:
            logger.warning("%s is the same recording as %s: using it once", path, original)
            continue
        for file in files:
            if owners.setdefault(file, path) != path:
                raise PerceptionError(
                    f"{file} is given twice, in {owners[file]} and in {path}: leave one out"
                )
        alike.append((path, files))
        kept.append(path)
    return kept


def _equal(files: Sequence[Path], others: Sequence[Path]) -> bool:
    return bool(files) and all(
        file.samefile(other) or filecmp.cmp(file, other, shallow=False)
        for file, other in zip(files, others, strict=True)
    )
