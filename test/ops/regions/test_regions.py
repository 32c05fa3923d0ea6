"""Faster R-CNN's operators. test_torchvision.py compares them with the original, as a whole."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bev_perception.ops.regions.box_nms import Limits, box_nms
from bev_perception.ops.regions.class_boxes import class_boxes
from bev_perception.ops.regions.propose import propose
from bev_perception.ops.regions.roi_align import roi_align
from test.ops.running import halves, randoms, run

COUNTS = [1, 50, 300, 1000]


def random_boxes(random, shape, size=(96, 64), longest=40):
    corner = random.uniform(-5, size, (*shape, 2))
    return np.float32(
        np.concatenate([corner, corner + random.uniform(0, longest, (*shape, 2))], -1)
    )


def iou(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


@settings(max_examples=15)
@given(randoms, st.lists(st.integers(0, 70), min_size=1, max_size=3), st.sampled_from([5, 64]))
def test_suppression_is_greedy_within_each_list(device, random, lists, k):
    lists[0] += 1
    boxes, scores = random_boxes(random, (2, sum(lists))), random.random((2, sum(lists)), "f4")
    boxes[:, ::17] = np.nan
    picked = run(device, box_nms, [boxes, scores, np.float32([0.2])], lists, Limits(k, 3, 0.3, 40))
    for image in range(2):
        rows = []
        for index, own in enumerate(np.split(np.arange(sum(lists)), np.cumsum(lists)[:-1])):
            kept = []
            for i in sorted(own, key=lambda i, s=scores[image]: -s[i])[:k]:
                box, score = boxes[image, i], scores[image, i]
                if (
                    score > 0.2
                    and all(box[2:] - box[:2] >= 3)
                    and all(iou(box, b) <= 0.3 for b in kept)
                ):
                    kept.append(box)
                    rows.append([image, *box, score, index])
        rows = sorted(rows, key=lambda row: -row[5]) + [[-1, 0, 0, 0, 0, 0, 0]] * 40
        np.testing.assert_array_equal(picked[image], np.float32(rows[:40]))


def proposals(device, levels, wanted):
    def operator(program, *maps):
        return propose(program, maps, (180, 120), (192, 128), wanted)

    return run(device, operator, levels, features=5)


def anchor_maps(random, batch):
    sizes = (32, 48), (16, 24), (8, 12), (4, 6), (2, 3)
    return [halves(random.normal(0, 0.5, (batch, *size, 16))) for size in sizes]


def test_the_anchor_with_the_highest_logit_is_proposed_first(device):
    levels = [np.zeros_like(level) for level in anchor_maps(np.random.default_rng(0), 2)]
    levels[0][1, 10, 20, 2], levels[0][1, 10, 20, 11:15] = 3, (0.5, 0, 0, np.log(2))
    regions = proposals(device, levels, 2)
    np.testing.assert_allclose(regions[1, 0], [1, 80, 0, 102, 86, 3, 0], atol=0.02)


@settings(max_examples=3)
@given(random=randoms, batch=st.integers(2, 4))
@pytest.mark.parametrize("wanted", COUNTS)
def test_an_images_proposals_do_not_depend_on_the_batch(device, random, batch, wanted):
    levels = anchor_maps(random, batch)
    together = proposals(device, levels, wanted)
    place = random.integers(batch)
    [alone] = proposals(None, [level[place : place + 1] for level in levels], wanted)
    assert (together[..., 0] == np.arange(batch)[:, None]).all()
    np.testing.assert_allclose(together[place, :, 1:], alone[:, 1:], atol=1e-3)


@settings(max_examples=4)
@given(random=randoms, exact=st.booleans())
@pytest.mark.parametrize("count", COUNTS)
def test_each_region_is_pooled_from_its_own_image_and_level(device, random, count, exact):
    """On ramps, a bin's mean is the value at its middle."""
    levels = []
    for level in range(4):
        image, row, column = np.indices((3, 256 >> level, 256 >> level))
        levels.append(np.stack([column, row, image, image * 0 + level] * 2, -1).astype("f4"))
    corner, side = random.uniform(0, 200, (count, 2)), random.uniform(5, 760, (count, 1))
    images, chosen = random.integers(-1, 3, count), random.permutation(count).astype(np.int32)
    regions = np.column_stack([images, corner, corner + side, np.zeros((count, 2))])

    def operator(program, *buffers):
        return roi_align(program, buffers[:4], *buffers[4:])

    pooled = run(device, operator, [*levels, regions, chosen], features=4, full_precision=exact)
    for bins, i in zip(pooled.reshape(count, 7, 7, 8), chosen, strict=True):
        level = np.searchsorted([112, 224, 448], side[i, 0])
        middles = (corner[i] + (np.arange(7)[:, None] + 0.5) * side[i] / 7) / (4 << level)
        expected = np.broadcast_arrays(middles[:, 0], middles[:, 1:], images[i], level)
        np.testing.assert_allclose(
            bins[..., :4], np.dstack(expected) * (images[i] >= 0), 1e-3, 1e-4
        )


def test_class_boxes_leave_out_the_background_and_follow_the_rows(device):
    predictions = np.zeros((2, 1, 1, 16), np.float32)
    predictions[1, 0, 0, :3], predictions[1, 0, 0, 11:15] = np.log([1, 1, 2]), (5, 0, 0, 50)
    regions = np.float32([[[0, 10, 20, 30, 60, 0, 0]] * 2])
    arrays = [predictions, np.int32([[1, -1]]), regions]
    boxes, scores = run(device, class_boxes, arrays, 2, (35, 100), features=1)
    np.testing.assert_allclose(scores, [[0.25, -1, 0.5, -1]], atol=1e-3)
    np.testing.assert_allclose(boxes[0, ::2], [[10, 20, 30, 60], [20, 0, 35, 100]], atol=1e-4)
