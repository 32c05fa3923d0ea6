"""A compressed Bayer mosaic gives the colours of the raw one, whatever its format claims."""

import cv2
import numpy as np
import pytest

from bev_perception.messages.sensors import compressed_image, raw_image
from bev_perception.sensors.decoding.encodings import image_from_message

SAMPLES = np.random.default_rng(0).integers(0, 1 << 16, (8, 12, 3), np.uint16)
HIGH_BYTES = (SAMPLES >> 8).astype(np.uint8)


def decoded_png(pixels, format_name):
    message = compressed_image(0, "optical", cv2.imencode(".png", pixels)[1].tobytes())
    message.format = format_name
    return image_from_message(message, "/camera").decoded().pixels


@pytest.mark.parametrize("layout", ["rggb", "grbg", "gbrg", "bggr"])
@pytest.mark.parametrize("claim", ["", "bgr8", "mono8", "bgr16"])
@pytest.mark.parametrize(("bits", "samples"), [(8, HIGH_BYTES), (16, SAMPLES)])
def test_one_channel_is_a_mosaic(layout, claim, bits, samples):
    raw = raw_image(0, "optical", HIGH_BYTES[..., 0].copy(), f"bayer_{layout}8")
    expected = image_from_message(raw, "/camera").decoded().pixels
    actual = decoded_png(samples[..., 0], f"bayer_{layout}{bits}; png compressed {claim}")
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize(
    ("format_name", "samples"),
    [
        ("bayer_rggb8; png compressed bgr8", HIGH_BYTES),
        ("bayer_rggb16; png compressed bgr16", SAMPLES),
        ("rgb16; png compressed bgr16", SAMPLES),
    ],
)
def test_three_channels_are_colour_already(format_name, samples):
    assert np.array_equal(decoded_png(samples, format_name), HIGH_BYTES[..., ::-1])
