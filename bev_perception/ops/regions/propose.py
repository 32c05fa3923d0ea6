"""Makes Faster R-CNN's region proposals, as torchvision does."""

from collections.abc import Sequence
from functools import partial, update_wrapper

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.contract import FLOAT, REAL, operator
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.regions.box_nms import Limits, box_nms
from bev_perception.ops.regions.shifted_boxes import shifted_boxes

Size = tuple[int, int]
"""A width and a height in pixels."""

MOST_PROPOSALS = 1000
"""The number of each level's best anchors that take part in the suppression."""
_LEAST_SIDE = 1e-3
_MAX_IOU = 0.7
_ASPECT_RATIOS = 0.5, 1, 2
"""The height of each of a cell's anchors, divided by its width."""
_ANCHORS_PER_CELL = len(_ASPECT_RATIOS)
_FIRST_HALF_SIDE = 16
"""Half the side in pixels of the first level's square anchor. Each further level doubles it."""


def _anchor_shapes(level_index: int) -> Array:
    """Return a level's anchors [anchor, 4] as boxes around the origin."""
    heights = np.sqrt(_ASPECT_RATIOS)
    relative_sides = np.column_stack([1 / heights, heights])
    half_sides = ((_FIRST_HALF_SIDE << level_index) * relative_sides).round()
    return np.hstack([-half_sides, half_sides]).astype(np.float32)


def _strides(level: Buffer, padded_size: Size) -> Size:
    """Return the pixels from one cell of a level to the next, along x and y."""
    padded_width, padded_height = padded_size
    rows, columns, _ = level.shape[-3:]
    return padded_width // columns, padded_height // rows


def _anchors(level: Array, level_index: int, padded_size: Size) -> Array:
    """Return the anchors [cell, anchor, 4] of one image's level."""
    row_and_column = np.indices(level.shape[:2])
    column_and_row = row_and_column[::-1].transpose(1, 2, 0)
    centres = column_and_row * _strides(level, padded_size)
    centres_as_boxes = np.tile(centres, 2).astype(np.float32).reshape(-1, 1, 4)
    return centres_as_boxes + _anchor_shapes(level_index)


def decode_anchors_numpy(
    *levels: Array, image_size: Size, padded_size: Size
) -> tuple[Array, Array]:
    """Return the box and the logit of every anchor of one image, level after level."""
    boxes = []
    scores = []
    for level_index, level in enumerate(levels):
        logits = level[..., :_ANCHORS_PER_CELL]
        deltas = level[..., _ANCHORS_PER_CELL : 5 * _ANCHORS_PER_CELL]
        anchors = _anchors(level, level_index, padded_size)
        boxes.append(shifted_boxes(anchors, deltas.reshape(anchors.shape), image_size))
        scores.append(logits.ravel())
    return np.concatenate(boxes).reshape(-1, 4), np.concatenate(scores)


@operator(takes=[[REAL] * 5], gives=[FLOAT])
def propose(
    program: Program, levels: Sequence[Buffer], image_size: Size, padded_size: Size, wanted: int
) -> Buffer:
    """Decode every anchor, and keep each image's best after suppression within each level.

    Args:
        levels: [batch, row, column, 16] for each level. A cell holds one logit of foreground for
            each of three anchors, then four deltas for each, and a spare channel. There is no score
            of background.
        image_size: The size to which boxes are clipped.
        padded_size: The size of the network's input, which the cells of each level span.

    Returns:
        regions: [batch, wanted, 7] as `box_nms` gives them, so each carries its image's index.
    """
    batch = levels[0].shape[0]
    anchor_counts = [_ANCHORS_PER_CELL * level.shape[1] * level.shape[2] for level in levels]
    all_anchors = sum(anchor_counts)
    boxes = program.zeros((batch, all_anchors, 4), np.float32)
    scores = program.zeros((batch, all_anchors), np.float32)
    if not program.gpu:
        form = partial(decode_anchors_numpy, image_size=image_size, padded_size=padded_size)
        program.add_each(update_wrapper(form, decode_anchors_numpy), levels, out=(boxes, scores))
    else:
        kernels = program.kernels("propose")
        width, height = map(float, image_size)
        first_anchor = 0
        for level_index, level in enumerate(levels):
            columns = level.shape[2]
            anchors = anchor_counts[level_index]
            shapes = program.constant(_anchor_shapes(level_index))
            stride_x, stride_y = _strides(level, padded_size)
            source = level, columns, anchors, shapes, stride_x, stride_y, width, height
            target = first_anchor, all_anchors, boxes, scores
            program.add(kernels.over("decode_anchors", anchors, batch, *source, *target))
            first_anchor += anchors

    floor = program.constant(np.array([-np.inf], np.float32))
    limits = Limits(k=MOST_PROPOSALS, least_side=_LEAST_SIDE, max_iou=_MAX_IOU, wanted=wanted)
    return box_nms(program, boxes, scores, floor, anchor_counts, limits)
