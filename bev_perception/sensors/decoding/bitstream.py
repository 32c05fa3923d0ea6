"""Reads from H.264 and H.265 packets what FFmpeg's decoders do not tell.

The fields are those of section 7.3 in both standards, and the framing is that of their Annex B.
"""

from typing import NamedTuple

from bev_perception.errors import InputError

START_CODE = b"\0\0\1"
_LONGEST_HEADER_BYTES = 1024

_H264_IDR = 5
_H264_SEI = 6
_H264_SPS = 7
_RECOVERY_POINT = b"\x06"
_PROFILES_WITH_CHROMA = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
_CHROMA_444 = 3


class _UnitTypes(NamedTuple):
    """The types of NAL unit that hold each kind of content."""

    slices: range
    keyframes: range
    parameter_sets: range


_UNIT_TYPES = {
    "h264": _UnitTypes(range(1, 6), range(5, 6), range(7, 9)),
    "hevc": _UnitTypes(range(32), range(16, 24), range(32, 35)),
}


class Contents(NamedTuple):
    """What a packet holds."""

    slices: list[bytes]
    """The NAL units of its picture."""
    parameter_sets: dict[int, list[bytes]]
    """The NAL units that describe the stream, by their type."""
    is_keyframe: bool
    """Whether decoding can start here."""


def contents_of(data: bytes, codec: str) -> Contents:
    """Split a packet into its NAL units, and sort them."""
    types = _UNIT_TYPES[codec]
    slices = []
    parameter_sets: dict[int, list[bytes]] = {}
    is_keyframe = False
    for unit in filter(None, data.split(START_CODE)[1:]):
        unit_type = unit[0] & 0x1F if codec == "h264" else unit[0] >> 1 & 0x3F
        if unit_type in types.slices:
            slices.append(unit)
        if unit_type in types.parameter_sets:
            parameter_sets.setdefault(unit_type, []).append(unit)
        is_recovery_point = (codec, unit_type, unit[1:2]) == ("h264", _H264_SEI, _RECOVERY_POINT)
        is_keyframe |= unit_type in types.keyframes or is_recovery_point
    return Contents(slices, parameter_sets, is_keyframe)


class FrameNumbers:
    """Follows the numbers of H.264 pictures, since FFmpeg silently paints over a gap in them."""

    def __init__(self) -> None:
        self.position = 0
        """The last picture's place after the IDR picture or the wrap at which its numbers began."""
        self._width = 0
        self._plane_id_width = 0
        self._last_reference = 0

    def follows(self, contents: Contents) -> bool:
        """Take a packet, and tell whether no picture that it may refer to was left out."""
        for unit in contents.parameter_sets.get(_H264_SPS, []):
            self._read_sequence_parameters(_Bits(unit))
        if not contents.slices:
            return True
        unit = contents.slices[0]
        bits = _Bits(unit)
        bits.skip_codes(3)  # The first macroblock, the slice's type and its parameter set.
        bits.read(self._plane_id_width)
        number = bits.read(self._width)

        modulus = 1 << self._width
        step = (number - self._last_reference) % modulus
        is_reference = bool(unit[0] & 0x60)
        self._last_reference = number if is_reference else number - 1
        self.position = number or modulus
        return step == 1 or unit[0] & 0x1F == _H264_IDR

    def _read_sequence_parameters(self, bits: "_Bits") -> None:
        profile = bits.read(8)
        bits.read(16)  # The constraints and the level.
        bits.skip_codes(1)  # The set's id.
        self._plane_id_width = 0
        if profile in _PROFILES_WITH_CHROMA:
            is_444 = bits.read_code() == _CHROMA_444
            if is_444 and bits.read(1):
                self._plane_id_width = 2
            bits.skip_codes(2)  # The depths of luma and chroma.
            bits.read(1)  # Whether it is lossless.
            if bits.read(1):
                _skip_scaling_lists(bits, 12 if is_444 else 8)
        self._width = min(bits.read_code() + 4, 16)


class _Bits:
    """The start of an H.264 NAL unit's payload, to be read field by field."""

    def __init__(self, unit: bytes) -> None:
        unescaped = unit[1:_LONGEST_HEADER_BYTES].replace(b"\0\0\3", b"\0\0")
        self._value = int.from_bytes(unescaped, "big")
        self._left = 8 * len(unescaped)

    def read(self, width: int) -> int:
        if width > self._left:
            raise InputError("a header was cut short")
        self._left -= width
        return (self._value >> self._left) & ((1 << width) - 1)

    def read_code(self) -> int:
        """Read an unsigned exponential Golomb code."""
        zeros = 0
        while not self.read(1):
            zeros += 1
        return (1 << zeros) - 1 + self.read(zeros)

    def skip_codes(self, count: int) -> None:
        for _ in range(count):
            self.read_code()


def _skip_scaling_lists(bits: _Bits, count: int) -> None:
    for index in range(count):
        if not bits.read(1):
            continue
        scale = 8
        for _ in range(16 if index < 6 else 64):
            code = bits.read_code()
            change = (code + 1) // 2 if code % 2 else -code // 2
            scale = (scale + change) % 256
            if not scale:
                break
