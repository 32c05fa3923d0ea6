"""Tells which image topics are cameras, and chooses one stream of each camera."""

import logging
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.errors import InputError
from bev_perception.sensors.decoding.encodings import (
    image_from_message,
    is_colour,
    is_measurement,
    is_zstd,
)
from bev_perception.sensors.decoding.packets import as_packet
from bev_perception.sensors.decoding.video import VideoDecoder
from bev_perception.sensors.stamps import frame_of
from bev_perception.sensors.topics import CameraTopics
from bev_perception.sensors.transports import without_transport

logger = logging.getLogger(__name__)

_GREY_WORDS = {"gray", "grey", "mono"}
_COLOUR_WORDS = {"color", "colour", "rgb"}
_FORM_WORDS = {"image", "raw", "rect", "rectified", "compressed"} | _GREY_WORDS | _COLOUR_WORDS
"""The words by which the names of one camera's streams differ."""
_DERIVED = re.compile(
    r"(?<![a-z])(semantic|seg|segmentation|segmented|panoptic|instances?|labels?|masks?"
    r"|disparity|confidence|optical_flow|normals|depth(?!_?(cam|sensor)))(?![a-z])"
)
"""What names an image of labels or measurements. A "depth camera" sends true colour too."""

_THUMBNAIL_SIZE = 32, 18
_ALIKE = 0.95
"""The correlation from which on two thumbnails show the same view."""
_MOST_LABEL_COLOURS = 64
_LEAST_LABEL_CONTRAST = 100
"""The range of brightness that sets a palette apart from a dark or blank picture."""
_LEAST_LABEL_FLATNESS = 0.8
"""The share of a label image's pixels that equal their neighbour."""


class _Stream:
    """An image topic, as its name and its first message show it."""

    def __init__(self, topics: CameraTopics, first: Any) -> None:
        self.topics = topics
        self.first = first
        self.frame_id = frame_of(first)
        self.raw_topic = without_transport(topics.image)
        self.words = re.findall(r"[a-z]+|\d+", self.raw_topic.lower())
        self.camera_words = [word for word in self.words if word not in _FORM_WORDS]

    @property
    def rank(self) -> tuple[bool, bool, bool, bool, bool, int]:
        """Prefer what can be decoded, then colour, rectified and still images, and short names."""
        return (
            is_zstd(self.first),
            not is_colour(self.first) or not _GREY_WORDS.isdisjoint(self.words),
            not self.topics.rectified,
            as_packet(self.first) is not None,
            "color" not in self.topics.image,
            len(self.topics.image),
        )

    @property
    def is_derived(self) -> bool:
        """Whether its name or its first picture says that it shows labels or measurements."""
        names = list(_DERIVED.finditer(self.raw_topic.lower()))
        if names:
            # In /depth/color/image_raw, it is the device that is named.
            later_parts = self.raw_topic.lower()[names[-1].end() :].split("/")[1:-1]
            if _COLOUR_WORDS.isdisjoint(later_parts):
                return True
        return self._pixels is not None and _is_painted_from_a_palette(self._pixels)

    def shares_camera_with(self, other: "_Stream") -> bool:
        """Tell whether both show one view. A shared TF frame alone may be a driver's mistake."""
        if self.raw_topic == other.raw_topic:
            return True
        if self.topics.info and self.topics.info == other.topics.info:
            return True
        if not self.frame_id or self.frame_id != other.frame_id:
            return False
        if self.camera_words == other.camera_words:
            return True
        return float(self._pattern @ other._pattern) >= _ALIKE

    @cached_property
    def _pixels(self) -> Array | None:
        """The first picture, if it can be decoded by itself."""
        message = self.first
        if packet := as_packet(message):
            decoder = VideoDecoder(self.topics.image)
            message = next(iter(decoder.decode(packet) + decoder.finish()), None)
            if message is None or isinstance(message, InputError):
                return None
        try:
            image = image_from_message(message, self.topics.image).decoded()
        except InputError:
            return None
        return image.pixels[..., list(image.rgb_channels)]

    @cached_property
    def _pattern(self) -> Array:
        """The first picture's thumbnail as a unit vector, or zeros if it shows nothing."""
        if self._pixels is None:
            return np.zeros(np.prod(_THUMBNAIL_SIZE))
        grey = cv2.cvtColor(self._pixels, cv2.COLOR_RGB2GRAY)
        thumbnail = cv2.resize(grey, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
        # Every camera of a rig sees sky above ground, which must not make them alike.
        pattern = (thumbnail - thumbnail.mean(axis=1, keepdims=True)).ravel()
        return pattern / max(float(np.linalg.norm(pattern)), 1)


def one_stream_a_camera(first_messages: Mapping[CameraTopics, Any]) -> list[CameraTopics]:
    """Return the best stream of each camera, given each stream's first message."""
    streams = [
        _Stream(topics, first)
        for topics, first in first_messages.items()
        if not is_measurement(first)
    ]
    cameras: list[list[_Stream]] = []
    for stream in _without_derived(streams):
        same = [camera for camera in cameras if any(map(stream.shares_camera_with, camera))]
        if not same:
            cameras.append([stream])
            continue
        same[0].append(stream)
        for linked in same[1:]:
            same[0] += linked
            cameras.remove(linked)
    return [min(camera, key=lambda stream: stream.rank).topics for camera in cameras]


def _without_derived(streams: list[_Stream]) -> list[_Stream]:
    """Leave out images of labels and measurements, unless all seem so, which is a coincidence."""
    derived = {stream.raw_topic for stream in streams if stream.is_derived}
    pictures = [stream for stream in streams if stream.raw_topic not in derived]
    if not pictures:
        return streams
    for topic in sorted(derived):
        logger.warning("Leaving out %s: it shows labels or depth. To use it, name it", topic)
    return pictures


def _is_painted_from_a_palette(pixels: Array) -> bool:
    sampled_rows = pixels[::8]
    colours = sampled_rows @ np.array([1 << 16, 1 << 8, 1])
    repeats = np.count_nonzero(colours[:, 1:] == colours[:, :-1])
    if repeats < _LEAST_LABEL_FLATNESS * colours.size:
        return False
    contrast = np.ptp(sampled_rows, axis=(0, 1)).max()
    return contrast >= _LEAST_LABEL_CONTRAST and len(np.unique(colours)) <= _MOST_LABEL_COLOURS
