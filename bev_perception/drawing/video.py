"""Pictures as an MP4 file. PyAV writes it, since OpenCV does not report a write that fails."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
import cv2

from bev_perception.arrays import Array
from bev_perception.errors import PerceptionError
from bev_perception.output_files import OutputKind

_ENCODER = "bev-perception"
"""The file names this as its encoder. A program that edits the video puts its own name there."""
_BITS_PER_PIXEL = 1.5
_LARGEST_DENOMINATOR = 500
"""MPEG-4 stores the rate's numerator in 16 bits, and rates go up to 120 Hz."""


def _is_own_video(file: BinaryIO) -> bool:
    try:
        with av.open(file, "r", format="mp4") as container:
            return container.metadata.get("encoder") == _ENCODER
    except (av.FFmpegError, OSError):
        return False


VIDEO = OutputKind("marked as a video that bev-perception drew", _is_own_video)


@contextmanager
def video_writer(path: Path, rate: float) -> Iterator[Callable[[Array], None]]:
    """Yield a function that appends an RGB picture. Each is scaled to the size of the first."""
    if path.suffix.lower() != ".mp4":
        raise PerceptionError(f"{path.name} must end in .mp4")
    exact_rate = Fraction(max(rate, 1 / _LARGEST_DENOMINATOR))
    with av.open(path, "w", format="mp4") as container:
        container.metadata["encoding_tool"] = _ENCODER
        stream = container.add_stream("mpeg4", exact_rate.limit_denominator(_LARGEST_DENOMINATOR))
        encoder = stream.codec_context
        encoder.options = {"qmin": "3"}

        def append(rgb: Array) -> None:
            if not encoder.is_open:
                # Colour is stored at half the resolution, so each side must be even.
                encoder.height, encoder.width = (side + side % 2 for side in rgb.shape[:2])
                encoder.bit_rate = round(_BITS_PER_PIXEL * encoder.width * encoder.height * rate)
            scaled = cv2.resize(rgb, (encoder.width, encoder.height))
            planes: Array = cv2.cvtColor(scaled, cv2.COLOR_RGB2YUV_I420)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))

        yield append
        if not encoder.is_open:
            raise PerceptionError(f"there was no picture to write to {path.name}")
        container.mux(stream.encode())
