"""What camera drivers make of an RGB picture, written from the formats' definitions."""

import io
from dataclasses import replace
from functools import partial

import numpy as np
import PIL.Image

from test.drives import compressed_image, raw_image

LENSES = [
    {},
    {"distortion_model": "plumb_bob", "d": np.array([-0.25, 0.08, 0.002, -0.003, 0.01])},
    {"distortion_model": "plumb_bob", "d": np.array([0.15, 0, 0, 0])},
    {"distortion_model": "rational_polynomial", "d": np.array([0.4, 0.1, 0, 0, 0, 0.7, 0.15, 0])},
    {"distortion_model": "equidistant", "d": np.array([0.05, -0.01, 0, 0])},
    {"distortion_model": "equidistant", "d": np.zeros(4)},
]


def file(pixels, kind="PNG", **options):
    buffer = io.BytesIO()
    PIL.Image.fromarray(pixels).save(buffer, kind, **options)
    return buffer.getvalue()


def _plain(encoding, order, rgb):
    return raw_image(rgb[..., order], encoding, padding=3)


def _mosaic(pattern, rgb):
    mosaic = np.empty(rgb.shape[:2], np.uint8)
    for index, colour in enumerate(pattern):
        site = np.s_[index // 2 :: 2, index % 2 :: 2]
        mosaic[site] = rgb[site][..., "rgb".index(colour)]
    return mosaic


def _bayer(pattern, rgb):
    return raw_image(_mosaic(pattern, rgb), f"bayer_{pattern}8", padding=5)


def _bayer16(big_endian, rgb):
    wide = (_mosaic("grbg", rgb).astype(int) << 8 | 99).astype(">u2" if big_endian else "<u2")
    image = raw_image(wide[..., None].view(np.uint8), "bayer_grbg16")
    return replace(image, is_bigendian=big_endian)


def _yuv(rgb, rows_sharing):
    """BT.601 with the video range."""
    matrix = [[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]
    yuv = rgb / 255 @ np.transpose(matrix) + [16, 128, 128]
    colour = yuv[..., 1:].reshape(len(rgb) // rows_sharing, rows_sharing, -1, 2, 2).mean((1, 3))
    return np.rint(yuv[..., 0]).astype(np.uint8), np.rint(colour).astype(np.uint8)


def _packed(encoding, order, rgb):
    luma, colour = _yuv(rgb, 1)
    return raw_image(np.dstack([luma, colour.reshape(luma.shape)][::order]), encoding, padding=4)


def _planar(encoding, order, padding, rgb):
    luma, colour = _yuv(rgb, 2)
    planes = np.vstack([luma, colour[..., ::order].reshape(len(colour), -1)])
    return replace(raw_image(planes, encoding, padding=padding), height=len(rgb))


ENCODERS = {
    "rgb8": partial(_plain, "rgb8", [0, 1, 2]),
    "bgr8": partial(_plain, "bgr8", [2, 1, 0]),
    "8UC3": partial(_plain, "8UC3", [2, 1, 0]),
    "rgba8": partial(_plain, "rgba8", [0, 1, 2, 0]),
    "bgra8": partial(_plain, "bgra8", [2, 1, 0, 0]),
    "mono8": partial(_plain, "mono8", [1]),
    **{f"bayer_{p}8": partial(_bayer, p) for p in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer16": partial(_bayer16, 0),
    "bayer16, big-endian": partial(_bayer16, 1),
    "bayer in png": lambda rgb: compressed_image(
        file(_mosaic("gbrg", rgb)), format="bayer_gbrg8; png compressed "
    ),
    "uyvy": partial(_packed, "uyvy", -1),
    "yuv422": partial(_packed, "yuv422", -1),
    "yuyv": partial(_packed, "yuyv", 1),
    "yuv422_yuy2": partial(_packed, "yuv422_yuy2", 1),
    "nv12": partial(_planar, "nv12", 1, 0),
    "nv21": partial(_planar, "nv21", -1, 6),
    "nv21, step of both planes": lambda rgb: replace(
        _planar("nv21", -1, 0, rgb), step=rgb.shape[1] * 3 // 2
    ),
    "jpeg": lambda rgb: compressed_image(file(rgb, "JPEG", quality=95, subsampling=0)),
    "png": lambda rgb: compressed_image(file(rgb), format="rgb8; png compressed bgr8"),
}
