"""Sampling, ball query, grouping and interpolation, against their plain definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bev_perception.ops.points.ball_query import ball_query
from bev_perception.ops.points.distances import squared_length
from bev_perception.ops.points.farthest_points import farthest_points
from bev_perception.ops.points.group import group
from bev_perception.ops.points.three_nearest import interpolate, three_nearest
from test.ops.running import halves, randoms, run

kinds = st.sampled_from(["scattered", "lattice", "repeated", "near the origin"])


def clouds(random, kind, points, batch=2):
    xyz = random.normal(0, 0.02 if kind == "near the origin" else 0.3, (batch, points, 3))
    if kind == "lattice":
        xyz = (8 * xyz).round() / 8
    if kind == "repeated":
        xyz = xyz[:, random.integers(0, points // 4 + 1, points)]
    return xyz.astype(np.float32)


def squared_distances(a, b):
    return squared_length(*(a[:, None] - b).transpose(2, 0, 1))


def sampled_one_by_one(xyz, samples):
    """With the original's tree of comparisons between its threads."""
    threads = 1 << min(len(xyz), 512).bit_length() - 1
    distance, chosen = np.where(squared_length(*xyz.T) < 1e-3, -1, 1e10), [0]
    while len(chosen) < samples:
        distance = np.minimum(distance, squared_distances(xyz, xyz[chosen[-1:]])[:, 0])
        rows = np.pad(distance, (0, -len(xyz) % threads), constant_values=-1).reshape(-1, threads)
        best = rows.argmax(axis=0) * threads + np.arange(threads)
        while len(best) > 1:
            low, high = np.split(best, 2)
            best = np.where(distance[high] > distance[low], high, low)
        chosen.append(best[0] if distance[best[0]] >= 0 else 0)
    return chosen


@given(randoms, kinds, st.sampled_from([1, 2, 33, 700]), st.integers(1, 120))
def test_farthest_points(device, random, kind, points, samples):
    xyz = clouds(random, kind, points)
    indices, sampled = run(device, farthest_points, [xyz], samples)
    for cloud, chosen, places in zip(xyz, indices, sampled, strict=True):
        np.testing.assert_array_equal(chosen, sampled_one_by_one(cloud, samples))
        np.testing.assert_array_equal(places, cloud[chosen])


@pytest.mark.parametrize("points", [12288, 70_001])
@pytest.mark.parametrize("kind", ["scattered", "lattice"])
def test_farthest_points_of_large_clouds(device, kind, points):
    xyz = clouds(np.random.default_rng(points), kind, points)
    indices, _ = run(device, farthest_points, [xyz], 60)
    np.testing.assert_array_equal(indices, [sampled_one_by_one(cloud, 60) for cloud in xyz])


@given(randoms, kinds, st.integers(1, 600), st.integers(1, 70), st.sampled_from([0.01, 0.125, 0.5]))
def test_ball_query(device, random, kind, points, neighbours, radius):
    xyz = clouds(random, kind, points)
    centres = np.concatenate([xyz[:, :20], clouds(random, kind, 7)], axis=1)
    balls = run(device, ball_query, [xyz, centres], radius, neighbours)
    for cloud, places, found in zip(xyz, centres, balls, strict=True):
        inside = squared_distances(places, cloud) < np.float32(radius) ** 2
        for hits, ball in zip(map(np.flatnonzero, inside), found, strict=True):
            assert list(ball) == [*hits, *[hits[0] if len(hits) else 0] * neighbours][:neighbours]


@given(randoms, kinds, st.integers(1, 200), st.integers(1, 150))
def test_three_nearest(device, random, kind, points, known_points):
    xyz, known = clouds(random, kind, points), clouds(random, kind, known_points)
    indices, distances = run(device, three_nearest, [xyz, known])
    for example in range(len(xyz)):
        every = squared_distances(xyz[example], known[example])
        every = np.pad(every, ((0, 0), (0, 2)), constant_values=np.inf)
        order = every.argsort(axis=1, kind="stable")[:, :3]
        np.testing.assert_array_equal(indices[example], order * (order < known_points))
        np.testing.assert_array_equal(distances[example], np.take_along_axis(every, order, 1))


@settings(max_examples=10)
@given(randoms, st.integers(1, 90), st.sampled_from([8, 40]), st.booleans())
def test_group(device, random, points, channels, exact):
    xyz, centres = clouds(random, "scattered", points), clouds(random, "scattered", 5)
    features = halves(random.normal(size=(2, points, 1, channels)))
    indices = random.integers(0, points, (2, 5, 3), np.int32)
    grouped = run(
        device, group, [features, xyz, centres, indices], features=1, full_precision=exact
    )
    for example, centre, slot in np.ndindex(indices.shape):
        point = indices[example, centre, slot]
        offset = xyz[example, point] - centres[example, centre]
        expected = np.r_[features[example, point, 0], offset, np.zeros(5)]
        np.testing.assert_array_equal(
            grouped[example, centre, slot], expected.astype(grouped.dtype)
        )


@settings(max_examples=10)
@given(randoms, st.integers(1, 90), st.sampled_from([8, 40]), st.booleans())
def test_interpolate(device, random, points, channels, exact):
    known, own = (
        halves(random.normal(size=(2, n, 1, c))) for n, c in ((9, channels), (points, 16))
    )
    indices = random.integers(0, 9, (2, points, 3), np.int32)
    distances = random.random((2, points, 3), np.float32)
    distances[:, 0] = 0, 0.5, np.inf
    arrays = [known, own, indices, distances]
    joined = run(device, interpolate, arrays, features=2, full_precision=exact)
    weights = 1 / (distances.astype(float) ** 0.5 + 1e-8)
    for example in range(2):
        mixed = np.einsum("pk,pkc->pc", weights[example], known[example, indices[example], 0])
        expected = np.hstack([mixed / weights[example].sum(1, keepdims=True), own[example, :, 0]])
        np.testing.assert_allclose(
            joined[example, :, 0], expected, np.finfo(joined.dtype).eps, 1e-6
        )
