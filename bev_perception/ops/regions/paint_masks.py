"""Paints SOLOv2's masks at the image's size, and finds their boxes."""

from math import ceil

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.images.resampling import band, resized

Size = tuple[int, int]
"""A width and a height in pixels."""

_MASK_STRIDE = 4
"""The pixels of the network's input along each side of one pixel of the logits."""
_INSTANCE_VALUES = 7
"""The length of an instance's row: x1, y1, x2, y2, the score, the class and the area."""
_PIXELS_PER_WORD = 32
_TAPS = 3
"""The lines of the logits that one line of the image can depend on."""

_TILE_ROWS = 32
"""The height of a tile, which is one word wide and is painted by one warp."""
_TILES_PER_BLOCK = 4
_PAINT_THREADS = 32 * _TILES_PER_BLOCK
_OUTLINE_THREADS = 1024


def _image_from_logits(logit_lines: int, cropped_lines: int, image_lines: int) -> Array:
    """Return the matrix [image line, logit line] that enlarges, crops and resizes one axis."""
    enlarged = resized(np.eye(logit_lines, dtype=np.float32), _MASK_STRIDE * logit_lines)
    return resized(enlarged[:cropped_lines], image_lines)


def _box_around(mask: Array) -> tuple[np.intp, ...]:
    """Return x1, y1, x2 and y2 of a mask that is not empty."""
    columns = np.flatnonzero(mask.any(axis=0))
    rows = np.flatnonzero(mask.any(axis=1))
    return columns[0], rows[0], columns[-1] + 1, rows[-1] + 1


def paint_masks_numpy(
    logits: Array, best: Array, scores: Array, candidates: Array, down: csr_array, across: csr_array
) -> tuple[Array, Array, Array]:
    """Return one image's instances, ids and bits. `down` and `across` give its height and width."""
    height = down.shape[0]
    padded_width = across.shape[0]
    instances = np.zeros((len(best), _INSTANCE_VALUES))
    ids = np.zeros((height, padded_width), np.uint8)
    bits = np.zeros((len(best), height, padded_width // 8), np.uint8)

    last_id = 0
    for place in np.flatnonzero(best >= 0):
        candidate = best[place]
        probabilities = expit(logits[candidate])
        widened = (across @ probabilities.T).T
        mask = down @ widened > 0.5
        bits[place] = np.packbits(mask, axis=1, bitorder="little")
        area = np.count_nonzero(mask)
        if area == 0:
            continue
        label = candidates[candidate, 1]
        instances[place] = *_box_around(mask), scores[candidate], label, area
        last_id += 1
        ids[mask & (ids == 0)] = last_id
    return instances, ids, bits


@operator(takes=[REAL, INT, FLOAT, FLOAT], gives=[FLOAT, INT, INT])
def paint_masks(
    program: Program,
    logits: Buffer,
    best: Buffer,
    scores: Buffer,
    candidates: Buffer,
    cropped_size: Size,
    size: Size,
) -> tuple[Buffer, Buffer, Buffer]:
    """Paint the best masks at the image's `size`.

    Their probabilities are enlarged four times, cropped to `cropped_size` and resized. The rows of
    `ids` and `bits` are padded to a multiple of 32 pixels.

    Args:
        logits: [batch, mask, row, column].
        best: [batch, place], the indices of up to 255 masks in order, or -1.
        scores: [batch, mask].
        candidates: [batch, mask, 3], as `mask_candidates` gives them.

    Returns:
        instances: [batch, place, 7], x1, y1, x2, y2, the score, the class and the area, or zeros if
            the mask is empty.
        ids: [batch, row, column], the number of the first mask that covers each pixel, or 0. The
            masks that are not empty are numbered from 1.
        bits: [batch, place, row, byte], each mask with its lowest bit first. They mean nothing for
            a place of -1.
    """
    batch, masks, logit_rows, logit_columns = logits.shape
    places = best.shape[1]
    cropped_width, cropped_height = cropped_size
    width, height = size
    across = _image_from_logits(logit_columns, cropped_width, width)
    down = _image_from_logits(logit_rows, cropped_height, height)

    words = ceil(width / _PIXELS_PER_WORD)
    padded_width = _PIXELS_PER_WORD * words
    instances = program.zeros((batch, places, _INSTANCE_VALUES), np.float32)
    ids = program.zeros((batch, height, padded_width), np.uint8)
    bits = program.zeros((batch, places, height, padded_width // 8), np.uint8)
    outputs = instances, ids, bits
    if not program.gpu:
        padded_across = np.pad(across, ((0, padded_width - width), (0, 0)))
        matrices = csr_array(down), csr_array(padded_across)
        inputs = [logits, best, scores, candidates]
        program.add_each(paint_masks_numpy, inputs, *matrices, out=outputs)
        return outputs

    kernels = program.kernels("paint_masks", TAPS=_TAPS)
    down_band = program.constant(band(down, _TAPS))
    across_band = program.constant(band(across, _TAPS))

    tiles = words * ceil(height / _TILE_ROWS)
    blocks = ceil(tiles / _TILES_PER_BLOCK), places, batch
    source = logits, masks, logit_columns, logit_rows, best
    painting = *source, down_band, across_band, width, height, bits
    program.add(kernels.step("paint", blocks, _PAINT_THREADS, *painting))

    outlining = bits, words, height, best, scores, candidates, masks, instances
    program.add(kernels.step("outline", (places, batch), _OUTLINE_THREADS, *outlining))

    numbering = bits, words, height, instances, places, ids
    program.add(kernels.over("number", height * words, batch, *numbering))
    return outputs
