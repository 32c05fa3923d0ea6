"""Faster R-CNN's region proposals, as torchvision makes them.

levels: each [batch, row, column, 16]: one logit of foreground for each of three anchors, then four
deltas for each, and a spare channel. There is no score of background.
Output: [batch, wanted, 7] as of box_nms.py, so each region carries its image's index.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.regions.box_nms import Limits, box_nms
from bev_perception.ops.regions.shifted_boxes import shifted_boxes

Size = tuple[int, int]
MOST_PROPOSALS = 1000


def _anchor_shapes(level: int) -> Array:
    heights = np.sqrt([0.5, 1, 2])
    half = ((16 << level) * np.column_stack([1 / heights, heights])).round()
    return np.hstack([-half, half]).astype(np.float32)


def _strides(level: Buffer, padded_size: Size) -> Size:
    return padded_size[0] // level.shape[-2], padded_size[1] // level.shape[-3]


def decode_anchors_numpy(
    *levels: Array, image_size: Size, padded_size: Size
) -> tuple[Array, Array]:
    boxes = []
    for index, level in enumerate(levels):
        places = np.indices(level.shape[:2])[::-1].transpose(1, 2, 0) * _strides(level, padded_size)
        anchors = np.tile(places, 2).astype(np.float32).reshape(-1, 1, 4) + _anchor_shapes(index)
        boxes.append(shifted_boxes(anchors, level[..., 3:15].reshape(-1, 3, 4), image_size))
    return np.concatenate(boxes).reshape(-1, 4), np.concatenate(
        [x[..., :3].ravel() for x in levels]
    )


@operator(takes=[[REAL] * 5], gives=[FLOAT])
def propose(
    program: Program, levels: Sequence[Buffer], image_size: Size, padded_size: Size, wanted: int
) -> Buffer:
    batch, counts = levels[0].shape[0], [3 * level.shape[1] * level.shape[2] for level in levels]
    boxes = program.zeros((batch, sum(counts), 4), np.float32)
    scores = program.zeros((batch, sum(counts)), np.float32)
    if not program.gpu:
        form = partial(decode_anchors_numpy, image_size=image_size, padded_size=padded_size)
        program.add_each(form, levels, out=(boxes, scores))
    else:
        plugin, firsts = program.kernels("propose"), accumulate(counts, initial=0)
        for index, (level, count, first) in enumerate(zip(levels, counts, firsts, strict=False)):
            anchors = count, program.constant(_anchor_shapes(index)), *_strides(level, padded_size)
            outputs = *map(float, image_size), first, sum(counts), boxes, scores
            program.add(
                plugin.over(
                    "decode_anchors", count, batch, level, level.shape[2], *anchors, *outputs
                )
            )
    floor = program.constant(np.array([-np.inf], np.float32))
    return box_nms(program, boxes, scores, floor, counts, Limits(MOST_PROPOSALS, 1e-3, 0.7, wanted))
