from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.benchmark.stand_ins import jpeg, texture
from bev_perception.errors import InputError
from bev_perception.sensors.decoding.encodings import image_from_message
from bev_perception.sensors.image import CompressedImage
from test.drives import compressed_image, raw_image
from test.encoders import ENCODERS
from test.encoders import file as png

SIZE = 12, 7
RGB = texture(SIZE, 0)
ORDERS = {
    "rgb8": [0, 1, 2],
    "bgr8": [2, 1, 0],
    "8UC3": [2, 1, 0],
    "rgba8": [0, 1, 2, 0],
    "bgra8": [2, 1, 0, 0],
    "mono8": [1],
}


@given(st.sampled_from(list(ORDERS)), st.integers(0, 9))
def test_raw_images_are_viewed_in_place(encoding, padding):
    message = raw_image(RGB[..., ORDERS[encoding]], encoding, padding=padding)
    image = image_from_message(message, "/front", SIZE)
    expected = RGB[..., [1, 1, 1]] if encoding == "mono8" else RGB
    np.testing.assert_array_equal(image.pixels[..., image.rgb_channels], expected)
    assert np.shares_memory(image.pixels, message.data)


@pytest.mark.parametrize("encoding", sorted(ENCODERS.keys() - {"mono8"}))
def test_every_encoding_gives_the_picture_back(encoding):
    rows, columns = np.indices((24, 32))
    rgb = np.uint8(np.dstack([200 - 2 * columns, 60 + rows + columns, 20 + 2 * rows]))
    raw = image_from_message(ENCODERS[encoding](rgb), "/front", (32, 24)).decoded()
    np.testing.assert_allclose(raw.pixels[..., raw.rgb_channels].astype(int), rgb, atol=3)


def test_png_is_lossless():
    message = compressed_image(png(RGB), format="rgb8; png compressed bgr8")
    np.testing.assert_array_equal(image_from_message(message, "", SIZE).decoded().pixels, RGB)


def cut(message):
    message.data = message.data[:-1]
    return message


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw_image(RGB, "32FC1"), "encoding '32FC1'"),
        (raw_image(RGB[:5], "rgb8"), "12x5 images, but its CameraInfo describes 12x7"),
        (raw_image(RGB, "rgba8"), "too few"),
        (cut(raw_image(RGB, "rgb8")), "too few"),
        (compressed_image(png(RGB[..., 0].astype(np.uint16))), "16-bit"),
        (replace(raw_image(np.zeros((11, 12), np.uint8), "nv21"), height=7), "even sides"),
    ],
)
def test_refusals_name_the_topic_and_cause(message, cause):
    with pytest.raises(InputError, match=f"/front .*{cause}"):
        image_from_message(message, "/front", SIZE).decoded()


def test_a_thumbnail_does_not_make_a_cut_jpeg_whole():
    data = jpeg(RGB)
    with_thumbnail = data[:2] + b"\xff\xe1" + (len(data) + 2).to_bytes(2, "big") + data + data[2:]
    assert CompressedImage(with_thumbnail, SIZE).is_whole_jpeg
    assert not CompressedImage(with_thumbnail[:-9], SIZE).is_whole_jpeg
