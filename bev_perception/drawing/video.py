"""Writes pictures as an MP4 file, with PyAV, since OpenCV does not report a write that fails."""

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
"""The encoder that the file names. A program that edits the video puts its own name there."""
_BITS_PER_PIXEL = 1.5
_LARGEST_DENOMINATOR = 500
"""The limit on the rate's denominator, as rates reach 120 Hz and MPEG-4's numerator has 16 bits."""


def _is_own_video(file: BinaryIO) -> bool:
    try:
        with av.open(file, "r", format="mp4") as container:
            return container.metadata.get("encoder") == _ENCODER
    except (av.FFmpegError, OSError):
        return False


VIDEO = OutputKind("marked as a video that bev-perception drew", _is_own_video)
"""The kind of output that `video_writer` writes."""


@contextmanager
def video_writer(path: Path, rate: float) -> Iterator[Callable[[Array], None]]:
    """Yield a function that appends an RGB picture. Each is scaled to the size of the first."""
    if path.suffix.lower() != ".mp4":
        raise PerceptionError(f"{path.name} must end in .mp4")
    exact_rate = Fraction(max(rate, 1 / _LARGEST_DENOMINATOR))
    stored_rate = exact_rate.limit_denominator(_LARGEST_DENOMINATOR)
    with av.open(path, "w", format="mp4") as container:
        container.metadata["encoding_tool"] = _ENCODER
        video = container.add_stream("mpeg4", stored_rate)
        encoder = video.codec_context
        encoder.options = {"qmin": "3"}

        def append(rgb: Array) -> None:
            if not encoder.is_open:  # Encoding the first picture opens it.
                height, width = rgb.shape[:2]
                # Colour is stored at half the resolution, so each side must be even.
                encoder.height = height + height % 2
                encoder.width = width + width % 2
                encoder.bit_rate = round(_BITS_PER_PIXEL * encoder.width * encoder.height * rate)
            scaled = cv2.resize(rgb, (encoder.width, encoder.height))
            planes: Array = cv2.cvtColor(scaled, cv2.COLOR_RGB2YUV_I420)
            picture = av.VideoFrame.from_ndarray(planes, "yuv420p")
            container.mux(video.encode(picture))

        yield append
        if not encoder.is_open:
            raise PerceptionError(f"there was no picture to write to {path.name}")
        container.mux(video.encode())  # With no picture, the encoder gives up what it still holds.
