"""SOLOv2's masks at the image's size: probabilities are enlarged four times, cropped and resized.

logits: [batch, mask, row, column]. best: [batch, place], up to 255 masks in order, or -1.
scores: [batch, mask]. candidates: as of mask_candidates.py. Rows are padded to 32 pixels.
Outputs: found [batch, place, 7]: x1, y1, x2, y2, score, class and area, or zeros if it is empty;
ids [batch, row, column], 0 or the number from 1, among those not empty, of the first mask there;
and bits [batch, place, row, byte], lowest bit first, which mean nothing for a place of -1.
"""

from math import ceil

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, INT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.images.resampling import band, resized

Size = tuple[int, int]


def paint_masks_numpy(
    logits: Array, best: Array, scores: Array, candidates: Array, down: csr_array, across: csr_array
) -> tuple[Array, Array, Array]:
    ids, found = np.zeros((down.shape[0], across.shape[0]), np.uint8), np.zeros((len(best), 7))
    bits = np.zeros((len(best), len(ids), ids.shape[1] // 8), np.uint8)
    for place in np.flatnonzero(best >= 0):
        mask = down @ (across @ expit(logits[own := best[place]]).T).T > 0.5
        bits[place] = np.packbits(mask, axis=1, bitorder="little")
        if area := np.count_nonzero(mask):
            x, y = (np.flatnonzero(mask.any(axis=axis)) for axis in (0, 1))
            found[place] = x[0], y[0], x[-1] + 1, y[-1] + 1, scores[own], candidates[own, 1], area
            ids[mask & (ids == 0)] = np.count_nonzero(found[:, 6])
    return found, ids, bits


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
    (batch, count, rows, columns), places, (width, height) = logits.shape, best.shape[1], size
    across, down = (
        resized(resized(np.eye(old, dtype=np.float32), 4 * old)[:cropped], new)
        for old, cropped, new in zip((columns, rows), cropped_size, size, strict=True)
    )
    words, found = ceil(width / 32), program.zeros((batch, places, 7), np.float32)
    ids = program.zeros((batch, height, 32 * words), np.uint8)
    bits = program.zeros((batch, places, height, 4 * words), np.uint8)
    if not program.gpu:
        matrices = csr_array(down), csr_array(np.pad(across, ((0, -width % 32), (0, 0))))
        inputs = [logits, best, scores, candidates]
        program.add_each(paint_masks_numpy, inputs, *matrices, out=(found, ids, bits))
        return found, ids, bits
    plugin = program.kernels("paint_masks", TAPS=3)
    bands = [program.constant(band(matrix, 3)) for matrix in (down, across)]
    painting = logits, count, columns, rows, best, *bands, width, height, bits
    blocks = ceil(words * ceil(height / 32) / 4), places, batch
    program.add(plugin.step("paint", blocks, 128, *painting))
    outlining = bits, words, height, best, scores, candidates, count, found
    program.add(plugin.step("outline", (places, batch), 1024, *outlining))
    program.add(
        plugin.over("number", height * words, batch, bits, words, height, found, places, ids)
    )
    return found, ids, bits
