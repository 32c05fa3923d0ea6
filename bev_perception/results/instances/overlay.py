"""An image with its instances drawn on it, and several cameras' side by side."""

from math import ceil, sqrt

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.drawing.palette import class_colour
from bev_perception.drawing.text import write
from bev_perception.ops.images.crop import Crop
from bev_perception.results.instances.instances import Instances
from bev_perception.sensors.image import Image

_TILE = 640, 400


def overlay(image: Image, found: Instances) -> Array:
    """RGB, at the image's size."""
    raw, instances = image.decoded(), list(found)
    picture = raw.pixels.take(raw.rgb_channels, axis=2)
    if found.ids is not None and instances:
        colours = np.zeros((256, 1, 3), np.uint8)
        colours[1 : len(found) + 1, 0] = [class_colour(each.label) for each in instances]
        tint = cv2.LUT(cv2.merge([found.ids] * 3), colours)
        cv2.copyTo(cv2.addWeighted(picture, 0.55, tint, 0.45, 0), found.ids, picture)
    for each in reversed(instances):
        (left, top, right, bottom), colour = map(round, each.box), class_colour(each.label)
        cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), colour, 2)
        attribute = f" ({each.attribute.label})" if each.attribute else ""
        write(
            picture,
            f"{each.label}{attribute} {each.score:.2f}",
            (left + 1, max(top - 5, 14)),
            colour,
        )
    return picture


class CameraMosaic:
    """Each camera's latest overlay, in a tile of its own."""

    def __init__(self, cameras: int, pacer: int) -> None:
        self._cameras, self._pacer, self._columns = cameras, pacer, ceil(sqrt(cameras))
        rows = ceil(cameras / self._columns)
        self._picture = np.zeros((rows * _TILE[1], self._columns * _TILE[0], 3), np.uint8)

    def show(self, camera: int, image: Image, found: Instances) -> Array | None:
        """The whole picture, whenever the pacer's image has changed."""
        picture = overlay(image, found)
        if self._cameras == 1:
            return picture
        (width, height), (row, column) = (
            Crop.whole(image.size, _TILE).resized_size,
            divmod(camera, self._columns),
        )
        tile = self._picture[row * _TILE[1] :, column * _TILE[0] :]
        tile[:height, :width] = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
        return self._picture if camera == self._pacer else None
