"""The image on which results are drawn."""

import numpy as np

from bev_perception.errors import InputError
from bev_perception.sensors.image import Image, RawImage

_GREY = 96


def backdrop(image: Image) -> RawImage:
    """Decode an image on the CPU, or return a grey one of its size if that fails.

    A GPU decodes some damaged JPEGs that the CPU refuses, and their results are still drawn.
    """
    try:
        return image.decoded()
    except InputError:
        width, height = image.size
        return RawImage(np.full((height, width, 3), _GREY, np.uint8))
