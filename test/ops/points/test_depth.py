"""From a depth image to the network's points."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bev_perception.ops.points.back_project import back_project
from bev_perception.ops.points.doubled_taps import doubled_taps
from bev_perception.ops.points.fill_depth import fill_depth
from bev_perception.ops.points.gather_points import gather_points, point_features
from bev_perception.ops.points.normals import normals
from bev_perception.ops.points.sample_pixels import sample_pixels
from bev_perception.pvn3d.bench import table_scene
from test.ops.running import halves, randoms, run
from test.small_models import OBJECTS

sizes = st.sampled_from([(5, 7), (37, 70), (64, 32)])


def rough_depth(random, size, holes):
    """Steps through all three bands and beyond, with every kind of hole."""
    depth = np.kron(random.uniform(0.2, 3.6, (2, 8, 8)), np.ones((9, 9)))[:, : size[0], : size[1]]
    depth = (depth + random.normal(0, 0.01, depth.shape)).astype(np.float32)
    missing = random.random(depth.shape) < holes
    depth[missing] = random.choice([0, np.nan, np.inf, -np.inf, -1], missing.sum())
    depth[0, : size[0] // 3, : size[1] // 2] = 0
    return depth


@given(randoms, sizes)
def test_back_projection_is_bit_exact(device, random, size):
    depth, focal = rough_depth(random, size, 0.2), random.uniform(300, 900, (2, 2)).astype("f4")
    offsets = random.uniform(-300, 300, (*depth.shape, 2)).astype(np.float32)
    cloud, valid = run(device, back_project, [depth, offsets, focal])
    valid = valid > 0
    np.testing.assert_array_equal(valid, np.isfinite(depth) & (depth > 0))
    for axis in range(2):
        expected = offsets[..., axis] * depth / focal[:, axis, None, None]
        np.testing.assert_array_equal(cloud[valid][:, axis], expected[valid])
    np.testing.assert_array_equal(cloud[valid][:, 2], depth[valid])
    assert not cloud[~valid].any()


def test_filling_closes_holes_below_the_topmost_depth_and_keeps_a_plane(device):
    depth = np.full((2, 60, 50), 0.8, np.float32)
    depth[0, :20], depth[0, 35:45, 10:30], depth[1] = 0, np.nan, np.nan
    filled = run(device, fill_depth, [depth])
    np.testing.assert_allclose(filled[0, 19:], 0.8, atol=1e-6)
    assert filled[0, 17:].all()
    assert not filled[0, :17].any()
    assert not filled[1].any()


@pytest.mark.gpu
@given(randoms, sizes, st.sampled_from([0, 0.3, 0.995]))
def test_the_filling_kernels_equal_opencv(gpu, random, size, holes):
    depth = rough_depth(random, size, holes)
    ours, expected = (run(device, fill_depth, [depth]) for device in (gpu, None))
    np.testing.assert_allclose(ours, expected, atol=1e-5, rtol=0)


@given(randoms, sizes, st.sampled_from([0, 0.01, 0.6]), st.integers(1, 900))
def test_sampling_takes_the_first_valid_pixels_of_the_order(device, random, size, share, points):
    valid, order = random.random((2, *size)) < share, random.permutation(np.prod(size)).astype("i4")
    results = run(device, sample_pixels, [valid.astype("i4"), order], points)
    for mask, chosen, taken, distinct in zip(valid, *results, strict=True):
        first = sorted([pixel for pixel in order if mask.flat[pixel]][:points])
        assert (list(np.flatnonzero(taken)), distinct) == (first, len(first))
        assert list(chosen) == ((first or [0]) * points)[:points]


@given(randoms, sizes, st.sampled_from([0.04, 0.9]), st.sampled_from([5, 50]))
def test_normals_are_those_of_the_nearest_points(device, random, size, share, neighbours):
    rays = np.dstack([*np.indices(size)[::-1] / 60 - 0.5, np.ones(size)])
    cloud = (rays * rough_depth(random, size, 0)[..., None]).astype(np.float32)
    present = (random.random(cloud.shape[:3]) < share) & (cloud[..., 2] > 0)
    chosen = random.integers(0, np.prod(size), (2, 25), np.int32)
    result = run(device, normals, [cloud, present.astype("i4"), chosen], neighbours)
    for example, point in np.ndindex(chosen.shape):
        here, normal = cloud[example].reshape(-1, 3)[chosen[example, point]], result[example, point]
        others = cloud[example][present[example]].astype(float)
        if len(others) < 3:
            assert not normal.any()
            continue
        near = others[np.linalg.norm(others - here, axis=1).argsort()[:neighbours]]
        spread, axes = np.linalg.eigh(np.cov(near.T))
        assert np.linalg.norm(normal) == pytest.approx(1, abs=1e-5)
        assert normal @ here <= 1e-6
        assert np.linalg.norm(np.cross(normal, axes[:, 0])) < 1e-5 * spread[2] / np.diff(spread)[0]


def test_the_normals_of_a_table_point_up(device):
    frame = table_scene.rendered(table_scene.standing(OBJECTS), (160, 120))
    rays = np.dstack([*np.indices((120, 160))[::-1], np.ones((120, 160))])
    cloud = (rays @ np.linalg.inv(frame.intrinsics).T * frame.depth.values[..., None] / 1000)[None]
    arrays = [cloud.astype(np.float32), (cloud[..., 2] > 0).astype("i4")]
    chosen = np.flatnonzero(arrays[1])[None, -300:].astype(np.int32)
    result = run(device, normals, [*arrays, chosen], 50)
    assert np.median(result[0] @ table_scene.OPTICAL_FROM_TABLE[:3, 2]) > 0.999


@settings(max_examples=10)
@given(randoms, sizes, st.booleans())
def test_gather_points(device, random, size, exact):
    colour, cloud = halves(random.normal(size=(2, 2, *size, 3)))
    chosen = random.integers(0, np.prod(size), (2, 30), np.int32)
    facing = halves(random.normal(size=(2, 30, 3)))
    xyz = run(device, gather_points, [cloud, chosen])
    arrays = [colour, facing, chosen]
    features = run(device, point_features, arrays, features=1, full_precision=exact)
    where = np.arange(2)[:, None], *np.unravel_index(chosen, size)
    np.testing.assert_array_equal(xyz, cloud[where])
    np.testing.assert_array_equal(
        features[:, :, 0], np.dstack([colour[where], facing, 0 * xyz[..., :2]])
    )


@settings(max_examples=10)
@given(randoms, st.integers(1, 9), st.integers(1, 9), st.booleans())
def test_doubled_taps_equal_doubling_and_then_convolving(device, random, height, width, exact):
    features, weights = (
        torch.tensor(random.integers(-4, 5, shape) / 4)
        for shape in ((2, 3, height, width), (16, 3, 3, 3))
    )
    taps = torch.einsum("bihw,oiyx->bhwyxo", features, weights).flatten(3).numpy()
    chosen = np.array([random.permutation(4 * height * width) for _ in range(2)], np.int32)
    result = run(device, doubled_taps, [taps, chosen], 0.3, features=1, full_precision=exact)
    convolved = torch.conv2d(
        torch.nn.UpsamplingBilinear2d(scale_factor=2)(features), weights, padding=1
    )
    expected = (
        torch.nn.LeakyReLU(0.3)(convolved).flatten(2).numpy()[np.arange(2)[:, None], :, chosen]
    )
    np.testing.assert_allclose(result[:, :, 0], expected, np.finfo(result.dtype).eps, 1e-5)
