"""The views that a network is given, as one captioned picture."""

from collections.abc import Sequence
from math import ceil, degrees
from pathlib import Path

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.views.framing import NetworkView, view_images
from bev_perception.drawing.text import write
from bev_perception.output_files import OutputKind
from bev_perception.sensors.transforms import heading

_MARK = "bev-perception views"
VIEWS = OutputKind(
    "a picture of views that `doctor` saved", lambda file: _MARK.encode() in file.read(128)
)
_COLUMNS, _GAP = 3, 4
_TEXT = 225, 225, 225


def save_views(
    path: Path, views: Sequence[NetworkView], names: Sequence[str], config: BevDetConfig
) -> None:
    """Write a PNG file. `names` has one for each camera."""
    width, height = np.add(config.input_size, _GAP)
    rows, columns = ceil(len(views) / _COLUMNS), min(len(views), _COLUMNS)
    sheet = np.zeros((rows * height - _GAP, columns * width - _GAP, 3), np.uint8)
    for index, (view, bgr) in enumerate(zip(views, view_images(views, config), strict=True)):
        tile = np.ascontiguousarray(bgr[..., ::-1])
        caption = f"{names[view.camera]}, facing {round(degrees(heading(view.base_from_camera)))}"
        write(tile, caption, (4, tile.shape[0] - 6), _TEXT)
        top, left = np.multiply(divmod(index, _COLUMNS), (height, width))
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    mark = PngInfo()
    mark.add_text("Software", _MARK)
    PIL.Image.fromarray(sheet).save(path, "PNG", pnginfo=mark)
