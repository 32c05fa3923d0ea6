"""Labels on pictures."""

import cv2

from bev_perception.arrays import Array


def write(image: Array, text: str, origin: tuple[int, int], colour: tuple[int, ...]) -> None:
    """On a dark plate, so that it shows on any picture."""
    font = cv2.FONT_HERSHEY_SIMPLEX, 0.45
    ((width, height), below), (x, y) = cv2.getTextSize(text, *font, 1), origin
    cv2.rectangle(image, (x - 1, y - height - 1), (x + width, y + below - 1), (24, 26, 30), -1)
    cv2.putText(image, text, origin, *font, colour, 1, cv2.LINE_AA)
