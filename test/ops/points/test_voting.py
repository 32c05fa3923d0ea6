import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bev_perception.ops.points.cast_votes import cast_votes
from bev_perception.ops.points.find_instances import find_instances
from bev_perception.ops.points.mean_shift import mean_shift
from bev_perception.ops.points.regroup import regroup
from test.ops.running import halves, randoms, run


@settings(max_examples=10)
@given(randoms, st.integers(3, 300), st.integers(2, 22), st.booleans())
def test_votes_are_points_less_offsets(device, random, points, classes, exact):
    logits = halves(random.integers(0, 4, (2, points, 1, classes)))
    offsets = halves(random.normal(size=(2, points, 1, 27)))
    xyz, distinct = random.random((2, points, 3), np.float32), np.int32([points, points // 2])
    expected = logits[:, :, 0].argmax(axis=2)
    logits[0, 0, 0, 1], offsets[0, 1, 0, 5] = np.nan, np.inf
    expected[0, :2] = expected[1, points // 2 :] = 0
    arrays = [logits, offsets, xyz, distinct]
    labels, centre, keypoints = run(device, cast_votes, arrays, features=2, full_precision=exact)
    np.testing.assert_array_equal(labels, expected)
    np.testing.assert_array_equal(centre[:, 0], xyz - offsets[:, :, 0, 24:])
    np.testing.assert_array_equal(keypoints[:, 2], xyz - offsets[:, :, 0, 6:9])


def climbed_from_every_vote(votes, bandwidth):
    modes = votes = votes.astype(float)
    for _ in range(301):
        weights = np.exp(-np.square(modes[:, None] - votes).sum(axis=2) / (2 * bandwidth**2))
        modes = weights @ votes / weights.sum(axis=1, keepdims=True)
    near = np.linalg.norm(votes[:, None] - votes, axis=2) < bandwidth
    winner = near.sum(axis=1).argmax()
    return modes[winner], near[winner]


@settings(max_examples=12)
@given(randoms, st.integers(1, 150), st.integers(1, 4))
def test_mean_shift(device, random, points, count):
    votes = random.normal(1, 0.01, (2, 2, points, 3)).astype(np.float32)
    votes += (random.random((2, 2, points, 1)) < 0.3) * random.uniform(-0.3, 0.3, votes.shape)
    groups = random.integers(-1, count, (2, points), np.int32)
    modes, support, inliers = run(device, mean_shift, [votes, groups], count + 1, 0.08, 0.02)
    assert (inliers.swapaxes(1, 2)[groups < 0] == -1).all()
    for example, group, index in np.ndindex(modes.shape[:3]):
        own, place = groups[example] == group, (example, group, index)
        if not own.any():
            assert not np.r_[modes[place], support[place]].any()
            continue
        mode, near = climbed_from_every_vote(votes[example, index, own], 0.08)
        np.testing.assert_allclose(modes[place], mode, atol=2e-5, rtol=0)
        np.testing.assert_array_equal(inliers[example, index, own], np.where(near, group, -1))
        agreeing = np.linalg.norm(votes[example, index, own] - modes[place], axis=1) < 0.02
        assert list(support[place]) == [near.sum(), agreeing.sum()]


@given(randoms, st.integers(1, 8), st.sampled_from([3, 10]))
def test_each_object_becomes_a_group_whatever_else_is_voted_for(device, random, objects, most):
    sizes = 60 + 30 * np.arange(objects)[::-1]
    owner = random.permutation(np.repeat(np.arange(objects), sizes))
    kinds, centres = random.integers(1, 3, objects), np.arange(objects)[:, None] * (0.07, 0, 0)
    labels, votes = kinds[owner], random.normal(centres[owner], 0.003)
    xyz = random.normal(centres[owner], 0.02)
    first = np.flatnonzero(owner == 0)
    votes[first[:10]] += 0, 0.3, 0  # Agreeing, but out of reach.
    labels[first[10:20]] = 3  # Another class in the same place.
    labels[first[20:24]], votes[first[20:24]], xyz[first[20:24]] = 3, 1, 1  # Too few.
    labels[first[24:26]] = 0
    arrays = [np.stack([each, each]) for each in (labels, votes[None], xyz)]
    arrays = [
        arrays[0].astype(np.int32),
        *(each.astype("f4") for each in arrays[1:]),
        np.int32([5]),
    ]
    extents = np.array([(0, 0.025), *[(0.1, 0.05)] * 3])
    groups, group_labels = run(device, find_instances, arrays, extents, 0.02, most)
    assert list(group_labels[1]) == [*kinds, *[0] * most][:most]
    sound = ~np.isin(np.arange(len(owner)), first[:26]) & (owner < most)
    np.testing.assert_array_equal(groups[1, sound], owner[sound])
    assert (groups[:, first[10:26]] == -1).all()


def test_regrouping_moves_foreground_points_within_the_nearest_radius(device):
    labels, groups = np.int32([[1, 1, 2, 0, 1, 1]]), np.int32([[0, 0, 1, -1, -1, 0]])
    votes = np.float32([0.02, 0.97, 0.3, 0, 1.04, 5])[None, None, :, None] * np.float32([1, 0, 0])
    centres = np.float32([0, 1, 5])[None, :, None, None] * np.float32([1, 0, 0])
    arrays = [labels, votes, groups, centres, np.int32([[1, 2, 0]])]
    assert run(device, regroup, arrays, np.array([0, 0.1, 0.05])).tolist() == [[0, 1, 1, -1, 1, 0]]
