"""Images as cameras send them. `decoded` is the CPU's way from each kind to plain pixels."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import PIL.Image

from bev_perception.arrays import Array
from bev_perception.errors import InputError, SetupError
from bev_perception.sensors.cameras.lens import Lens

# OpenCV names a mosaic by its second row and column, and ROS by its first.
CONVERSIONS = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "yuyv": cv2.COLOR_YUV2RGB_YUYV,
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "nv21": cv2.COLOR_YUV2RGB_NV21,
}
"""In the order of `Layout` in colour.cuh."""


@dataclass(frozen=True)
class RawImage:
    pixels: Array
    """[row, column, channel]. Rows may be padded. Floats are from 0 to 1, or else to 255."""
    rgb_channels: tuple[int, int, int] = (0, 1, 2)

    def __post_init__(self) -> None:
        if (pixels := self.pixels).dtype != np.uint8:
            if not 0 <= pixels.min() <= pixels.max() <= 255:
                raise InputError(f"an image of {pixels.dtype} must lie between 0 and 255")
            scale = 255 if pixels.dtype.kind == "f" and pixels.max() <= 1 else 1
            object.__setattr__(self, "pixels", np.rint(pixels * float(scale)).astype(np.uint8))

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def decoded(self) -> "RawImage":
        return self


@dataclass(frozen=True)
class CompressedImage:
    data: bytes
    """A JPEG or PNG file."""
    size: tuple[int, int]
    """The width and height that it must have."""
    source: str = "image"

    def __reduce__(self) -> tuple[Any, ...]:
        """As an array, the file can travel beside a pickle without being copied into it."""
        return _unpickled, (np.frombuffer(self.data, np.uint8), self.size, self.source)

    @staticmethod
    def size_of(data: bytes, source: str) -> tuple[int, int]:
        with _opened(data, source) as image:
            return image.size

    @property
    def is_whole_jpeg(self) -> bool:
        # The end marker must follow the last scan: an EXIF thumbnail has one of its own.
        end = self.data.rfind(b"\xff\xd9")
        return self.data[:2] == b"\xff\xd8" and end > 0 and self.data.find(b"\xff\xda", end) < 0

    def decoded(self) -> RawImage:
        with _opened(self.data, self.source) as image:
            require_size(self.source, image.size, self.size)
            if image.mode.startswith("I"):
                raise SetupError(f"{self.source} carries 16-bit images: send 8-bit ones")
            return RawImage(np.asarray(image.convert("RGB")))


def _unpickled(data: Array, size: tuple[int, int], source: str) -> CompressedImage:
    return CompressedImage(data.tobytes(), size, source)


@contextmanager
def _opened(data: bytes, source: str) -> Iterator[PIL.Image.Image]:
    try:
        with PIL.Image.open(io.BytesIO(data), formats=["JPEG", "PNG"]) as image:
            yield image
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{source} sent an image that is no whole JPEG or PNG") from error


@dataclass(frozen=True)
class SubsampledImage:
    """A Bayer mosaic or YUV, in which neighbouring pixels share their colour."""

    samples: RawImage | CompressedImage
    """Two channels for UYVY and YUYV, and else one. NV12 and NV21 have half as many rows again."""
    layout: str
    size: tuple[int, int]

    def planes(self) -> Array:
        return self.samples.decoded().pixels[..., : 2 if self.layout in ("uyvy", "yuyv") else 1]

    def decoded(self) -> RawImage:
        return RawImage(cv2.cvtColor(self.planes(), CONVERSIONS[self.layout]))


StoredImage = RawImage | CompressedImage | SubsampledImage


@dataclass(frozen=True)
class DistortedImage:
    stored: StoredImage
    lens: Lens

    @property
    def size(self) -> tuple[int, int]:
        return self.stored.size

    def decoded(self) -> RawImage:
        raw = self.stored.decoded()
        return RawImage(self.lens.undistorted(raw.pixels), raw.rgb_channels)


Image = StoredImage | DistortedImage


def stored(image: Image) -> StoredImage:
    return image.stored if isinstance(image, DistortedImage) else image


def require_size(source: str, actual: tuple[int, int], calibrated: tuple[int, int]) -> None:
    if actual != calibrated:
        raise SetupError(
            f"{source} carries {actual[0]}x{actual[1]} images, but its CameraInfo describes "
            f"{calibrated[0]}x{calibrated[1]}: publish the calibration of these images"
        )
