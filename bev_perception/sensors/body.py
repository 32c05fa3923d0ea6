"""The robot's own body: its outline on the ground, and the pixels in which its cameras see it."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from bev_perception.arrays import Array
from bev_perception.errors import PerceptionError
from bev_perception.sensors.cameras.camera import MAX_IMAGE_SIDE
from bev_perception.sensors.frame import Frame
from bev_perception.sensors.settings import RigSettings


class Body:
    """The robot's body, as the settings `body_outline` and `body_masks` describe it."""

    def __init__(self, settings: RigSettings, cameras: int) -> None:
        self._outline = np.array(settings.body_outline, np.float32).reshape(-1, 2)
        self._masks = [_read_mask(name) if name else None for name in settings.body_masks]
        if self._masks and len(self._masks) != cameras:
            raise PerceptionError(
                f"body_masks names {len(self._masks)} files for {cameras} cameras: "
                'give one for each, and "" for a camera that needs none'
            )

    def masked(self, frame: Frame) -> Frame:
        """Return the frame with each camera's mask on its view."""
        if not self._masks:
            return frame
        views = [
            None if view is None else replace(view, mask=mask)
            for view, mask in zip(frame.views, self._masks, strict=True)
        ]
        return replace(frame, views=views)

    def covers(self, points: Array) -> Array:
        """Tell for each point of the base frame whether it lies within the outline."""
        if not len(self._outline):
            return np.zeros(len(points), bool)
        # OpenCV gives 1 inside the outline, 0 on it and -1 outside.
        sides = [cv2.pointPolygonTest(self._outline, xy, False) for xy in points[:, :2].tolist()]
        return np.array(sides) >= 0


def _read_mask(name: str) -> Array:
    """Read an image file as bytes [row, column]: 0 where it is dark, and 1 elsewhere."""
    try:
        with PIL.Image.open(Path(name).expanduser()) as image:
            if max(image.size) > MAX_IMAGE_SIDE:
                raise ValueError(f"a side is longer than {MAX_IMAGE_SIDE} pixels")
            # The body may have been painted on a transparent layer.
            white = PIL.Image.new("RGBA", image.size, "white")
            opaque = PIL.Image.alpha_composite(white, image.convert("RGBA"))
            grey = np.asarray(opaque.convert("L"))
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise PerceptionError(f"body_masks: {name} cannot be read as an image: {error}") from error
    if not grey.any():
        raise PerceptionError(f"body_masks: {name} is all black: paint only the robot black")
    return (grey > grey.max() / 2).astype(np.uint8)
