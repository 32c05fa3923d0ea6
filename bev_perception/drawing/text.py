"""Writes labels on pictures."""

import cv2

from bev_perception.arrays import Array

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FONT_SCALE = 0.45
_THICKNESS = 1
_PLATE_COLOUR = 24, 26, 30


def write(image: Array, text: str, origin: tuple[int, int], colour: tuple[int, ...]) -> None:
    """Write text on a dark plate, so that it shows on any picture.

    The origin is the left end of the text's baseline.
    """
    x, y = origin
    (width, height), descent = cv2.getTextSize(text, _FONT, _FONT_SCALE, _THICKNESS)
    top_left = x - 1, y - height - 1
    bottom_right = x + width, y + descent - 1
    cv2.rectangle(image, top_left, bottom_right, _PLATE_COLOUR, cv2.FILLED)
    cv2.putText(image, text, origin, _FONT, _FONT_SCALE, colour, _THICKNESS, cv2.LINE_AA)
