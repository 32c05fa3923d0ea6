"""Decodes one camera's H.264 or H.265 packets into pictures, and withholds the damaged ones."""

import re
from collections import deque
from statistics import median_high
from typing import Any, NamedTuple

import av
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from bev_perception.arrays import Array
from bev_perception.errors import InputError, SetupError
from bev_perception.sensors.decoding.bitstream import (
    START_CODE,
    Contents,
    FrameNumbers,
    contents_of,
)
from bev_perception.sensors.decoding.encodings import BAYER
from bev_perception.sensors.decoding.packets import Packet, codec_of
from bev_perception.sensors.stamps import stamp_ns

_NOT_STARTED = "began between keyframes"
_LOST = "lost a video packet"
_DAMAGED = "sent a damaged video packet"
_MISSTAMPED = "stamps its B-frames in the order of sending (turn them off)"
_MOST_DELAYED = 32
"""The number of packets after which a picture that has not come out counts as skipped."""
_SHORTEST_WRAP = 16
"""The fewest pictures after which the numbers in a stream can repeat without a keyframe."""
_REMEMBERED_PACKETS = 9
_MADE_COLOUR = re.compile(r"\b(bgr|rgb)a?8")


class Picture(NamedTuple):
    """A decoded picture, with the fields of a sensor_msgs/Image."""

    header: Any
    height: int
    width: int
    encoding: str
    step: int
    data: Array
    is_bigendian: bool = False


Outcome = Picture | InputError
"""What became of a packet: its picture, or the reason why there is none."""


class VideoDecoder:
    """The decoder of one topic. It must be given every packet, in order, one at a time."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._context: Any = None
        """FFmpeg's decoder, or None while a keyframe is awaited."""
        self._why_stopped = _NOT_STARTED
        self._reformatter = VideoReformatter()
        self._parameter_sets: dict[int, list[bytes]] = {}
        """The latest of each type, which some cameras send only once, or with no picture."""
        self._frame_numbers = FrameNumbers()
        self._since_keyframe = 0
        self._recent: deque[tuple[int, bytes]] = deque(maxlen=_REMEMBERED_PACKETS)
        """The stamps and the data of the last packets."""
        self._intervals: deque[int] = deque(maxlen=_REMEMBERED_PACKETS)
        self._sent = 0
        self._inside: dict[int, Packet] = {}
        """The packets whose pictures have not yet come out, by their serial numbers."""

    def decode(self, packet: Packet) -> list[Outcome]:
        """Take a packet. Each that holds a picture gets one outcome, now or from a later call."""
        codec = codec_of(packet.format)
        if not codec:
            return [SetupError(f"{self._topic} is {packet.format!r} video: send H.264 or H.265")]
        data = bytes(packet.data)
        stamp = stamp_ns(packet)
        if (stamp, data) in self._recent:
            return [InputError(f"{self._topic} repeated a video packet")]
        if START_CODE not in data:
            return [*self._stop("sent a packet that is no Annex B video"), self._withheld()]

        contents = contents_of(data, codec)
        self._parameter_sets |= contents.parameter_sets
        try:
            is_numbered_next = codec != "h264" or self._frame_numbers.follows(contents)
        except InputError:
            return [*self._stop(_DAMAGED), self._withheld()]
        if not contents.slices:
            return []

        self._since_keyframe = 0 if contents.is_keyframe else self._since_keyframe + 1
        outcomes = []
        if self._context and (not is_numbered_next or self._may_hide_loss(stamp, codec)):
            outcomes += self._stop(_LOST)
        self._remember(stamp, data)
        return outcomes + self._decode_picture(packet, data, contents, codec)

    def finish(self) -> list[Outcome]:
        """Return the outcomes of the packets that are held back. The next must be a keyframe."""
        return self._stop(self._why_stopped)

    def _remember(self, stamp: int, data: bytes) -> None:
        if self._recent:
            self._intervals.append(abs(stamp - self._recent[-1][0]))
        self._recent.append((stamp, data))

    def _may_hide_loss(self, stamp: int, codec: str) -> bool:
        """Tell whether a pause was so long that the pictures' numbers could fit in spite of a loss.

        They begin again at each keyframe. A shorter pause, after which they fit, is the camera's.
        """
        period = median_high(self._intervals or [0])
        if not period or not self._since_keyframe:
            return False
        skipped = round(abs(stamp - self._recent[-1][0]) / period) - 1
        if self._context.has_b_frames:  # Its stamps leap back and forth by a few periods.
            return skipped >= _SHORTEST_WRAP
        if codec == "h264":
            return skipped >= self._frame_numbers.position
        return skipped >= min(self._since_keyframe, _SHORTEST_WRAP)

    def _decode_picture(
        self, packet: Packet, data: bytes, contents: Contents, codec: str
    ) -> list[Outcome]:
        if not self._context:
            if not contents.is_keyframe:
                return [self._withheld()]
            self._context = _open_decoder(codec)
        if contents.is_keyframe:
            data = self._parameters_missing_from(contents) + data

        self._sent += 1
        self._inside[self._sent] = packet
        # FFmpeg reads past the end of the data, so it must be copied into a padded packet.
        coded = av.Packet(len(data))
        coded.update(data)
        coded.pts = self._sent
        try:
            frames = self._context.decode(coded)
        except av.FFmpegError:
            return self._abandon()
        outcomes = self._outcomes_of(frames)
        # FFmpeg itself skips an H.265 picture whose reference is missing, and those built on it.
        if self._inside.pop(self._sent - _MOST_DELAYED, None):
            outcomes.append(self._withheld())
        return outcomes

    def _parameters_missing_from(self, contents: Contents) -> bytes:
        if contents.parameter_sets.keys() == self._parameter_sets.keys():
            return b""
        by_type = sorted(self._parameter_sets.items())
        return b"".join(START_CODE + unit for _, units in by_type for unit in units)

    def _outcomes_of(self, frames: list[av.VideoFrame]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for frame in frames:
            if frame.is_corrupt or frame.pts not in self._inside:
                return outcomes + self._abandon()
            if self._is_misstamped(frame):
                return outcomes + self._abandon(_MISSTAMPED)
            outcomes.append(self._picture(frame, self._inside.pop(frame.pts)))
            self._why_stopped = _LOST
        return outcomes

    def _is_misstamped(self, frame: av.VideoFrame) -> bool:
        """Tell whether a picture is shown before one that was sent and stamped before it."""
        assert frame.pts
        overtaken = self._inside.get(frame.pts - 1)
        if not overtaken or frame.pict_type != PictureType.B:
            return False
        return stamp_ns(overtaken) < stamp_ns(self._inside[frame.pts])

    def _picture(self, frame: av.VideoFrame, packet: Packet) -> Picture:
        mosaic = BAYER.search(packet.format)
        if mosaic and not _MADE_COLOUR.search(packet.format):
            # ffmpeg_image_transport puts a mosaic into the luma plane as it is.
            planar = self._reformatter.reformat(frame, format="yuv420p")
            pixels = planar.to_ndarray()[: frame.height]
            encoding = f"bayer_{mosaic['layout']}8"
        else:
            pixels = self._reformatter.reformat(frame, format="rgb24").to_ndarray()
            encoding = "rgb8"
        step = pixels[0].size
        return Picture(packet.header, frame.height, frame.width, encoding, step, pixels.ravel())

    def _stop(self, reason: str) -> list[Outcome]:
        """Wait for the next keyframe, and give out the sound pictures that are held back."""
        outcomes = []
        if self._context:
            try:
                outcomes = self._outcomes_of(self._context.decode(None))
            except av.FFmpegError:
                reason = _DAMAGED
        return outcomes + self._abandon(reason)

    def _abandon(self, reason: str = _DAMAGED) -> list[Outcome]:
        """Wait for the next keyframe, and withhold the pictures that are held back."""
        self._context = None
        self._why_stopped = reason
        outcomes: list[Outcome] = [self._withheld() for _ in self._inside]
        self._inside.clear()
        return outcomes

    def _withheld(self) -> InputError:
        return InputError(
            f"{self._topic} {self._why_stopped}, so it has no pictures until its next keyframe"
        )


def _open_decoder(codec: str) -> Any:
    context = av.CodecContext.create(codec, "r")
    context.thread_count = 1  # Its own threads would delay pictures, and hide errors.
    context.options = {"err_detect": "crccheck+bitstream+buffer+explode"}
    return context
