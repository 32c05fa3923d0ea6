"""An image with its instances drawn on it, and several such pictures side by side."""

from math import ceil, sqrt

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.drawing.palette import class_colour
from bev_perception.drawing.text import write
from bev_perception.ops.images.crop import Crop
from bev_perception.results.backdrop import backdrop
from bev_perception.results.instances.instances import Instances
from bev_perception.sensors.image import Image

_TILE_WIDTH = 640
_TILE_HEIGHT = 400


def overlay(image: Image, instances: Instances) -> Array:
    """Draw the masks, boxes and labels on a copy of the image, in RGB."""
    raw = backdrop(image)
    picture = raw.pixels.take(raw.rgb_channels, axis=2)
    by_score = list(instances)
    if instances.ids is not None and by_score:
        colours = np.zeros((256, 1, 3), np.uint8)
        colours[1 : len(by_score) + 1, 0] = [class_colour(instance.label) for instance in by_score]
        tint = cv2.LUT(cv2.merge([instances.ids] * 3), colours)
        tinted = cv2.addWeighted(picture, 0.55, tint, 0.45, 0)
        cv2.copyTo(tinted, instances.ids, picture)
    for instance in reversed(by_score):
        left, top, right, bottom = map(round, instance.box)
        colour = class_colour(instance.label)
        cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), colour, 2)
        attribute = f" ({instance.attribute.label})" if instance.attribute else ""
        caption = f"{instance.label}{attribute} {instance.score:.2f}"
        write(picture, caption, (left + 1, max(top - 5, 14)), colour)
    return picture


class CameraMosaic:
    """The latest picture of each camera, in a tile of its own."""

    def __init__(self, cameras: int) -> None:
        self._cameras = cameras
        self._columns = ceil(sqrt(cameras))
        rows = ceil(cameras / self._columns)
        self._mosaic = np.zeros((rows * _TILE_HEIGHT, self._columns * _TILE_WIDTH, 3), np.uint8)

    def show(self, camera: int, picture: Array) -> Array:
        """Replace the camera's tile, and return the mosaic. A lone camera's picture stays whole."""
        if self._cameras == 1:
            return picture
        size = picture.shape[1], picture.shape[0]
        width, height = Crop.whole(size, (_TILE_WIDTH, _TILE_HEIGHT)).resized_size
        row, column = divmod(camera, self._columns)
        tile = self._mosaic[row * _TILE_HEIGHT :, column * _TILE_WIDTH :]
        tile[:height, :width] = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
        return self._mosaic
