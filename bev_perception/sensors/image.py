"""Zero-copy views of image messages, from rclpy or from a bag."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import PIL.Image

from bev_perception.arrays import Array
from bev_perception.errors import InputError

# Bytes in a pixel, and where red, green and blue lie among them.
_LAYOUTS = {
    "rgb8": (3, (0, 1, 2)),
    "bgr8": (3, (2, 1, 0)),
    "8UC3": (3, (2, 1, 0)),
    "rgba8": (4, (0, 1, 2)),
    "bgra8": (4, (2, 1, 0)),
    "mono8": (1, (0, 0, 0)),
}


@dataclass(frozen=True)
class RawImage:
    pixels: Array
    """uint8 [row, column, channel]. Rows may be padded."""
    rgb_channels: tuple[int, int, int] = (0, 1, 2)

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

    @property
    def is_whole_jpeg(self) -> bool:
        # The end marker must follow the last scan: an EXIF thumbnail has one of its own.
        end = self.data.rfind(b"\xff\xd9")
        return self.data[:2] == b"\xff\xd8" and end > 0 and self.data.find(b"\xff\xda", end) < 0

    def decoded(self) -> RawImage:
        try:
            with PIL.Image.open(io.BytesIO(self.data), formats=["JPEG", "PNG"]) as image:
                require_size(self.source, image.size, self.size)
                if image.mode.startswith("I"):
                    raise InputError(f"{self.source} carries 16-bit images: send 8-bit ones")
                return RawImage(np.asarray(image.convert("RGB")))
        except (OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
            raise InputError(f"{self.source} sent an image that is no whole JPEG or PNG") from error


Image = RawImage | CompressedImage


def require_size(source: str, actual: tuple[int, int], calibrated: tuple[int, int]) -> None:
    if actual != calibrated:
        raise InputError(
            f"{source} carries {actual[0]}x{actual[1]} images, but its CameraInfo describes "
            f"{calibrated[0]}x{calibrated[1]}: publish the calibration of these images"
        )


def image_from_message(message: Any, topic: str, calibrated_size: tuple[int, int]) -> Image:
    """View a sensor_msgs/Image or CompressedImage."""
    if hasattr(message, "format"):
        if "bayer" in message.format.split(";")[0]:
            raise InputError(f"{topic} carries Bayer mosaics: debayer them (image_proc does)")
        return CompressedImage(bytes(message.data), calibrated_size, topic)
    if message.encoding not in _LAYOUTS:
        raise InputError(
            f"{topic} has the encoding {message.encoding!r}: send one of {', '.join(_LAYOUTS)}"
        )
    width, height, step = message.width, message.height, message.step
    require_size(topic, (width, height), calibrated_size)
    channels, rgb_channels = _LAYOUTS[message.encoding]
    data = np.frombuffer(message.data, np.uint8)
    if step < width * channels or data.size < height * step:
        raise InputError(
            f"{topic} sent {data.size} bytes with step {step}, "
            f"too few for {width}x{height} {message.encoding}"
        )
    rows = data[: height * step].reshape(height, step)
    return RawImage(rows[:, : width * channels].reshape(height, width, channels), rgb_channels)


def is_depth(message: Any) -> bool:
    encoding = message.format if hasattr(message, "format") else message.encoding
    return encoding.startswith(("16UC1", "32FC1"))
