"""SOLOv2's operators, against their plain definitions."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from bev_perception.ops.regions.grid_features import grid_features
from bev_perception.ops.regions.mask_candidates import mask_candidates
from bev_perception.ops.regions.matrix_nms import matrix_nms
from bev_perception.ops.regions.paint_masks import paint_masks
from test.ops.running import halves, randoms, run

sides = st.integers(1, 40)


def resized(x, height, width):
    return torch.nn.functional.interpolate(x, (height, width), mode="bilinear")


@settings(max_examples=15)
@given(randoms, st.tuples(sides, sides), st.integers(1, 2), st.tuples(sides, sides), sides)
def test_grid_features(device, random, shape, step, size, side):
    features = halves(random.normal(size=(2, *shape, 16)))
    grid = run(device, grid_features, [features], step, size, side, features=1)
    level = resized(torch.tensor(features).permute(0, 3, 1, 2)[..., ::step, ::step], *size[::-1])
    places = torch.stack(torch.meshgrid(*(torch.linspace(-1, 1, n) for n in size), indexing="xy"))
    expected = resized(torch.cat([level, places.expand(2, -1, -1, -1)], 1), side, side)
    np.testing.assert_allclose(grid[..., :18], expected.permute(0, 2, 3, 1), 1e-3, 2e-5)
    assert not grid[..., 18:].any()


@settings(max_examples=8)
@given(randoms, st.sampled_from([-9, -3, 0]), st.sampled_from([7, 200]))
def test_candidates_are_the_best_peaks(device, random, level, count):
    logits = [halves(random.normal(level, 1, (2, n, n, 8)).round(1)) for n in (6, 5, 3, 2, 1)]
    kernels = [halves(random.normal(size=(*grid.shape[:3], 16))) for grid in logits]

    def operator(program, *maps):
        return mask_candidates(program, maps[:5], maps[5:], 3, count)

    gathered, candidates = run(device, operator, [*logits, *kernels], features=10)
    peaks = [
        [expit(grid[1, y, x, c]), c, area, *rows[1, y, x]]
        for grid, rows, area in zip(logits, kernels, (8, 8, 16, 32, 32), strict=True)
        for y, x, c in np.ndindex(*grid.shape[1:3], 3)
        if grid[1, y, x, c]
        == grid[1, max(y - 1, 0) : y + 1, max(x - 1, 0) : x + 1, c].max()
        > -2.19
    ]
    expected = np.reshape(sorted(peaks, key=lambda peak: -peak[0])[:count], (-1, 19))
    actual = np.hstack([candidates[1], gathered[1]])
    np.testing.assert_allclose(actual[: len(expected)], expected, 1e-6)
    assert not actual[len(expected) :, 0].any()


@settings(max_examples=12)
@given(randoms, st.integers(1, 25), st.sampled_from([6, 30]), st.booleans())
def test_matrix_nms(device, random, count, ranks, linear):
    logits = halves(random.normal(random.uniform(-3, 2, (2, count, 1)), 1, (2, count, 128)))
    logits[:, ::4], logits[:, 1::7] = logits[:, :1], -1  # Duplicates, and empty masks.
    candidates = np.dstack(
        [random.random((2, count)), random.integers(0, 2, (2, count)), np.full((2, count), 8)]
    )
    decayed = run(device, matrix_nms, [logits, candidates], ranks, linear, features=1)[1]

    masks, (scores, labels, _) = logits[1] > 0, candidates[1].T
    scores = scores * (expit(logits[1]) * masks).sum(1) / masks.sum(1).clip(1) * (masks.sum(1) > 8)
    order, expected = [i for i in np.argsort(-scores)[:ranks] if scores[i]], np.zeros(count)

    def iou(i, j):
        return (masks[i] & masks[j]).sum() / (masks[i] | masks[j]).sum() * (labels[i] == labels[j])

    def weight(overlap):
        return 1 - overlap if linear else np.exp(-2 * overlap**2)

    largest = [max([0, *(iou(i, j) for i in order[:rank])]) for rank, j in enumerate(order)]
    for rank, j in enumerate(order):
        better = zip(order[:rank], largest, strict=False)
        expected[j] = scores[j] * min(
            [1, *(weight(iou(i, j)) / weight(c) for i, c in better if weight(c))]
        )
    np.testing.assert_allclose(decayed, expected, 1e-4, 1e-6)


@pytest.mark.parametrize("linear", [False, True])
def test_areas_beyond_fp16_and_float64_input(device, linear):
    logits = np.full((1, 3, 200 * 1024), 20.0)
    logits[0, 1, 100 * 1024 :], logits[0, 2] = -20, -20
    candidates = np.array([[[0.9, 0, 8], [0.8, 0, 8], [0.7, 0, 8]]])
    decayed = run(device, matrix_nms, [logits, candidates], 500, linear, features=1)
    np.testing.assert_allclose(decayed, [[0.9, 0.8 * (0.5 if linear else np.exp(-0.5)), 0]], 1e-5)


@settings(max_examples=15)
@given(randoms, st.tuples(st.integers(1, 130), st.integers(1, 130)), st.integers(1, 8))
def test_painting(device, random, size, margin):
    logits = halves(resized(torch.tensor(random.normal(-1, 3, (2, 6, 3, 3))), 8, 12).numpy())
    logits[:, 3] = -1
    best, scores = np.int32([[0, 1, 2, 3, 4], [5, 3, 2, 0, -1]]), random.random((2, 6), "f4")
    candidates, cropped = random.integers(0, 9, (2, 6, 3)).astype("f4"), (48 - margin, 33 - margin)
    found, ids, bits = (
        each[1]
        for each in run(
            device, paint_masks, [logits, best, scores, candidates], cropped, size, features=1
        )
    )

    soft = resized(torch.tensor(logits[1:, best[1, :4]]).sigmoid(), 32, 48)
    soft = resized(soft[..., : cropped[1], : cropped[0]], *size[::-1])[0].numpy()
    masks = np.unpackbits(bits[:4], 2, size[0], "little").astype(bool)
    assert ((masks == (soft > 0.5)) | (abs(soft - 0.5) < 1e-5)).all()
    shown = [mask for mask in masks if mask.any()]
    np.testing.assert_array_equal(
        ids[:, : size[0]], np.argmax([np.zeros_like(masks[0]), *shown], 0)
    )
    for row, mask, own in zip(found, [*masks, masks[1]], best[1], strict=True):
        y, x = np.nonzero(mask)
        box = [x.min(), y.min(), x.max() + 1, y.max() + 1] if len(x) else None
        assert list(row) == (
            [*box, scores[1, own], candidates[1, own, 1], len(x)] if box else [0] * 7
        )
