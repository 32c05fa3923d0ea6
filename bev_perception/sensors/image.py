"""Images in the forms that cameras send.

Wrap an array in `RawImage`, or a JPEG or PNG file in `CompressedImage`. Every form of `Image` has
a `size`, and a method `decoded` that makes plain pixels of it on the CPU.
"""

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
"""OpenCV's conversion to RGB for each subsampled layout, in the order of `Layout` in colour.cuh."""

_JPEG_START_OF_IMAGE = b"\xff\xd8"
_JPEG_START_OF_SCAN = b"\xff\xda"
_JPEG_END_OF_IMAGE = b"\xff\xd9"


@dataclass(frozen=True)
class RawImage:
    """An image as an array of plain pixels."""

    pixels: Array
    """The pixels [row, column, channel], whose rows may be padded in memory.

    Bytes are kept without a copy. Any other type must lie between 0 and 255, or `InputError` is
    raised, and is rounded to bytes. Floats of which none is above 1 are first multiplied by 255.
    """
    rgb_channels: tuple[int, int, int] = (0, 1, 2)
    """The channels that hold red, green and blue: (2, 1, 0) for BGR, and (0, 0, 0) for grey."""

    def __post_init__(self) -> None:
        if self.pixels.dtype != np.uint8:
            object.__setattr__(self, "pixels", _rounded_to_bytes(self.pixels))

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height in pixels."""
        return self.pixels.shape[1], self.pixels.shape[0]

    def decoded(self) -> "RawImage":
        """Return the image itself, since its pixels are plain already."""
        return self


@dataclass(frozen=True)
class CompressedImage:
    """An image as a JPEG or PNG file that is not yet decoded."""

    data: bytes
    """The content of the file."""
    size: tuple[int, int]
    """The width and the height that the image must have. `size_of` reads them from a file."""
    source: str = "image"
    """The name by which error messages call the sender, such as its topic."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the file as an array, which can travel beside a pickle without a copy into it."""
        return _unpickle_image, (np.frombuffer(self.data, np.uint8), self.size, self.source)

    @staticmethod
    def size_of(data: bytes, source: str) -> tuple[int, int]:
        """Read the width and the height from a file's header, without decoding its pixels."""
        with _open_image(data, source) as image:
            return image.size

    @property
    def is_whole_jpeg(self) -> bool:
        """Whether the file is a JPEG that has not been cut short, to judge by its markers."""
        if self.data[:2] != _JPEG_START_OF_IMAGE:
            return False
        # The end marker must follow the last scan: an EXIF thumbnail has one of its own.
        end = self.data.rfind(_JPEG_END_OF_IMAGE)
        return end > 0 and self.data.find(_JPEG_START_OF_SCAN, end) < 0

    @property
    def is_grey(self) -> bool:
        """Whether the file has a single channel, to judge by its header."""
        with _open_image(self.data, self.source) as image:
            return PIL.Image.getmodebase(image.mode) == "L"

    def mosaic(self) -> Array:
        """Decode the file to bytes [row, column, 1]. Of 16 bits, the high byte is kept."""
        with _open_image(self.data, self.source) as image:
            require_size(self.source, image.size, self.size)
            samples = np.atleast_3d(np.asarray(image))[..., :1]
        return (samples >> 8).astype(np.uint8) if samples.itemsize > 1 else samples

    def decoded(self) -> RawImage:
        """Decode the file to RGB.

        A file that is damaged, is not of `size` or has 16-bit grey pixels raises `InputError`.
        """
        with _open_image(self.data, self.source) as image:
            require_size(self.source, image.size, self.size)
            if image.mode.startswith("I"):  # Pillow's modes for integers wider than a byte.
                raise SetupError(f"{self.source} carries 16-bit images: send 8-bit ones")
            return RawImage(np.asarray(image.convert("RGB")))


@dataclass(frozen=True)
class SubsampledImage:
    """A Bayer mosaic or a YUV image, in which neighbouring pixels share their colour."""

    samples: RawImage | CompressedImage
    """The samples as the camera sent them.

    UYVY and YUYV have two channels, and the others one. NV12 and NV21 have half as many rows again.
    """
    layout: str
    """The arrangement of the samples, as a key of `CONVERSIONS` such as "rggb" or "nv12"."""
    size: tuple[int, int]
    """The width and the height of the colour image, in pixels."""

    def planes(self) -> Array:
        """Return the samples as bytes [row, column, channel], decompressed if need be."""
        if isinstance(self.samples, CompressedImage):
            return self.samples.mosaic()
        channels = 2 if self.layout in ("uyvy", "yuyv") else 1
        return self.samples.pixels[..., :channels]

    def decoded(self) -> RawImage:
        """Convert the samples to RGB."""
        return RawImage(cv2.cvtColor(self.planes(), CONVERSIONS[self.layout]))


StoredImage = RawImage | CompressedImage | SubsampledImage
"""An image as a message stores it, with nothing said of its lens."""


@dataclass(frozen=True)
class DistortedImage:
    """An image that is not rectified, with the lens that distorted it."""

    stored: StoredImage
    lens: Lens

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height in pixels, which undistortion keeps."""
        return self.stored.size

    def decoded(self) -> RawImage:
        """Decode the image, and undistort it into the picture of a pinhole camera."""
        raw = self.stored.decoded()
        return RawImage(self.lens.undistorted(raw.pixels), raw.rgb_channels)


Image = StoredImage | DistortedImage
"""An image in any form."""


def stored(image: Image) -> StoredImage:
    """Return an image as its message stored it, without any lens."""
    return image.stored if isinstance(image, DistortedImage) else image


def require_size(source: str, actual: tuple[int, int], calibrated: tuple[int, int]) -> None:
    """Raise `SetupError` unless an image has the width and the height of its calibration."""
    if actual != calibrated:
        raise SetupError(
            f"{source} carries {actual[0]}x{actual[1]} images, but its CameraInfo describes "
            f"{calibrated[0]}x{calibrated[1]}: publish the calibration of these images"
        )


def _rounded_to_bytes(pixels: Array) -> Array:
    if not 0 <= pixels.min() <= pixels.max() <= 255:
        raise InputError(f"an image of {pixels.dtype} must lie between 0 and 255")
    is_normalised = pixels.dtype.kind == "f" and pixels.max() <= 1
    scale = 255.0 if is_normalised else 1.0
    return np.rint(pixels * scale).astype(np.uint8)


def _unpickle_image(data: Array, size: tuple[int, int], source: str) -> CompressedImage:
    return CompressedImage(data.tobytes(), size, source)


@contextmanager
def _open_image(data: bytes, source: str) -> Iterator[PIL.Image.Image]:
    """Open a file with Pillow, whose errors, in the block too, become an `InputError`."""
    try:
        with PIL.Image.open(io.BytesIO(data), formats=["JPEG", "PNG"]) as image:
            yield image
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{source} sent an image that is no whole JPEG or PNG") from error
