"""Pictures as an MP4 file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from bev_perception.arrays import Array
from bev_perception.errors import PerceptionError


@contextmanager
def video_writer(path: Path, rate: float) -> Iterator[Callable[[Array], None]]:
    """Yields a function that appends an RGB picture."""
    if path.suffix.lower() != ".mp4":
        raise PerceptionError(f"{path.name} must end in .mp4")
    writer = cv2.VideoWriter()
    size: tuple[int, int] | None = None

    def append(rgb: Array) -> None:
        nonlocal size
        size = size or (rgb.shape[1], rgb.shape[0])  # OpenCV would skip a picture of another size.
        if not (
            writer.isOpened() or writer.open(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
        ):
            raise PerceptionError(f"OpenCV cannot write {path.name} as MPEG-4")
        writer.write(cv2.cvtColor(cv2.resize(rgb, size), cv2.COLOR_RGB2BGR))

    try:
        yield append
    finally:
        writer.release()
