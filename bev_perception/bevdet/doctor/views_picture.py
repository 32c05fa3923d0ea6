"""The views that a network is given, as one captioned picture."""

from collections.abc import Sequence
from math import ceil, degrees
from pathlib import Path

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo

from bev_perception.arrays import Array
from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.views.framing import NetworkView, view_images
from bev_perception.drawing.text import write
from bev_perception.output_files import OutputKind
from bev_perception.sensors.transforms import heading

_MARK = "bev-perception views"
"""The text by which a file is known as such a picture, so that it may be replaced."""
_HEADER_BYTES = 128
VIEWS = OutputKind(
    "a picture of views that `doctor` saved",
    lambda file: _MARK.encode() in file.read(_HEADER_BYTES),
)

_TILES_IN_A_ROW = 3
_GAP_PIXELS = 4
_CAPTION_COLOUR = 225, 225, 225
_CAPTION_INSET = 4, 6
"""The pixels from a tile's left edge and from its bottom edge to its caption."""


def save_views(
    path: Path, views: Sequence[NetworkView], names: Sequence[str], config: BevDetConfig
) -> None:
    """Write the views as the tiles of a PNG file. `names` has one name for each camera."""
    tiles = [
        _captioned_tile(bgr, view, names[view.camera])
        for view, bgr in zip(views, view_images(views, config), strict=True)
    ]
    sheet = _tiled(tiles, config.input_size)
    metadata = PngInfo()
    metadata.add_text("Software", _MARK)
    PIL.Image.fromarray(sheet).save(path, "PNG", pnginfo=metadata)


def _captioned_tile(bgr: Array, view: NetworkView, camera_name: str) -> Array:
    """Return a view's image in RGB, with its camera's name and its heading written on it."""
    tile = np.ascontiguousarray(bgr[..., ::-1])
    facing = round(degrees(heading(view.base_from_camera)))
    left, bottom = _CAPTION_INSET
    write(tile, f"{camera_name}, facing {facing}", (left, len(tile) - bottom), _CAPTION_COLOUR)
    return tile


def _tiled(tiles: Sequence[Array], tile_size: tuple[int, int]) -> Array:
    """Lay tiles out in rows, with black gaps between them."""
    width, height = tile_size
    step_across = width + _GAP_PIXELS
    step_down = height + _GAP_PIXELS
    rows = ceil(len(tiles) / _TILES_IN_A_ROW)
    columns = min(len(tiles), _TILES_IN_A_ROW)
    shape = rows * step_down - _GAP_PIXELS, columns * step_across - _GAP_PIXELS, 3
    sheet = np.zeros(shape, np.uint8)
    for index, tile in enumerate(tiles):
        row, column = divmod(index, _TILES_IN_A_ROW)
        top = row * step_down
        left = column * step_across
        sheet[top : top + height, left : left + width] = tile
    return sheet
