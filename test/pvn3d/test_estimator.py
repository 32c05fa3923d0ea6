from dataclasses import replace

import cv2
import numpy as np
import pytest

from bev_perception.compute.program import Program
from bev_perception.pvn3d.bench.baseline import PoseBaseline
from bev_perception.pvn3d.bench.table_scene import ToldEstimator, noisy_votes, rendered, standing
from bev_perception.pvn3d.estimator import Estimator
from bev_perception.sensors.cameras.lens import Lens
from bev_perception.sensors.depth import RawDepth
from bev_perception.sensors.image import DistortedImage, RawImage
from bev_perception.sensors.transforms import level_pose, moved
from test import small_models
from test.pvn3d.scenes import assert_found, corner_error
from test.small_models import OBJECTS, POSE_CONFIGS

SIZE = 160, 120
TRUTH = standing(OBJECTS)
FRAME = rendered(TRUTH, SIZE)


@pytest.fixture(scope="module")
def estimators(engine, small_model):
    return {name: ToldEstimator.load(small_model(name), engine) for name in POSE_CONFIGS}


def told(estimator, frame, truth):
    estimator.tell(estimator.prepare(frame), truth)
    return estimator.estimate(frame).poses


def with_votes(estimator, change, truth=TRUTH):
    """The poses once `change` has altered the points' logits and their votes [point, 9, 3]."""
    estimator.estimate(FRAME)
    xyz = Program.read(estimator.tensors["xyz"])[0]
    logits, offsets = noisy_votes(xyz, truth, list(estimator.config.objects.values()))
    votes = xyz[:, None] - offsets.reshape(-1, 9, 3)
    change(logits[:, 0], votes)
    Program.write(estimator.tensors["logits"], logits)
    Program.write(estimator.tensors["offsets"], (xyz[:, None] - votes).reshape(offsets.shape))
    return estimator.estimate(FRAME).poses


@pytest.mark.parametrize("name", POSE_CONFIGS)
def test_the_outputs_are_those_of_the_plain_network(engine, small_model, name):
    frame, estimator = rendered(TRUTH, (200, 112)), Estimator.load(small_model(name), engine)
    assert estimator.estimate(frame).poses == []
    tensors = {key: Program.read(buffer) for key, buffer in estimator.tensors.items()}
    baseline = PoseBaseline(small_models.network(name), None, tensors["order"])
    image, points, chosen = baseline.preprocess(frame)
    np.testing.assert_array_equal(tensors["chosen"][0], chosen)
    np.testing.assert_allclose(tensors["xyz"][0], points[:, :3], atol=1e-5)
    points[:, :3] = tensors["xyz"][0]  # Its last bit may decide an index.
    for key, expected in zip(
        ("logits", "offsets"), baseline.outputs(image, points, chosen)[1:], strict=True
    ):
        error = np.linalg.norm(tensors[key][0, :, 0] - expected.numpy()) / expected.norm().item()
        assert error < (1e-5 if engine == "onnxruntime" else 1e-2)


@pytest.mark.parametrize("size", [SIZE, (424, 240), (97, 131), (80, 60)], ids=str)
def test_known_poses_at_any_resolution(estimators, size):
    frame = rendered(TRUTH, size)
    assert_found(told(estimators["ycb"], frame, TRUTH), TRUTH)
    assert_found(told(estimators["linemod"], frame, TRUTH[1:2]), TRUTH[1:2])


@pytest.mark.parametrize("name", POSE_CONFIGS)
def test_five_of_a_kind_and_two_that_touch(estimators, name):
    five = standing([OBJECTS[1]] * 5)
    beside = five[2].frame_from_object @ level_pose(0, (OBJECTS[1].size[0], 0, 0))
    for truth in (five, [five[2], five[2]._replace(frame_from_object=beside)]):
        assert_found(told(estimators[name], rendered(truth, SIZE), truth), truth)


@pytest.mark.parametrize("blank", [0, np.nan, np.inf, -1])
@pytest.mark.parametrize("name", POSE_CONFIGS)
def test_a_frame_without_depth_has_no_poses(estimators, name, blank):
    assert told(estimators[name], FRAME, TRUTH[1:2])
    empty = replace(FRAME, depth=RawDepth(np.full(SIZE[::-1], blank, np.float32)))
    assert estimators[name].estimate(empty).poses == []


def test_a_few_points_are_not_made_many_by_repeating_them(estimators):
    depth, truth = FRAME.depth.values.copy(), TRUTH[1:2]
    on_object = abs(depth.astype(int) - rendered([TRUTH[0], TRUTH[2]], SIZE).depth.values) > 20
    few = np.flatnonzero(on_object & (depth > 0))[::300]
    depth[3:] = 0
    depth.flat[few] = FRAME.depth.values.flat[few]
    assert 2 < len(few) < 10
    assert told(estimators["linemod"], replace(FRAME, depth=RawDepth(depth, 1000)), truth) == []


@pytest.mark.parametrize("name", POSE_CONFIGS)
def test_a_few_stray_labels_give_no_pose_even_if_they_agree(estimators, name):
    def keep_five(logits, _votes):
        foreground = np.flatnonzero(logits[:, 0] == 0)
        logits[np.setdiff1d(foreground, foreground[20::20][:5]), 0] = 9

    assert with_votes(estimators[name], keep_five, TRUTH[1:2]) == []


@pytest.mark.parametrize("kept", [(1, 0, 0), (0, 0, 0)], ids=["line", "point"])
def test_keypoints_on_a_line_give_no_pose(estimators, kept):
    def flatten(_logits, votes):
        votes[:] = votes[:, -1:] + (votes - votes[:, -1:]) * kept

    assert with_votes(estimators["ycb"], flatten) == []


def test_the_score_falls_as_votes_disagree(estimators):
    def score(noise):
        def blur(_logits, votes):
            votes[:, :8] += np.random.default_rng(1).normal(0, noise, votes[:, :8].shape)

        return max([0, *(pose.score for pose in with_votes(estimators["ycb"], blur, TRUTH[:1]))])

    sharp, blurred, useless = map(score, (0, 0.012, 0.1))
    assert sharp > 0.9 > 0.7 > blurred > useless == 0


def test_a_symmetric_object_gets_one_of_its_equivalent_poses(estimators):
    def turn_half(_logits, votes):
        votes[::2] = votes[::2][:, [6, 7, 4, 5, 2, 3, 0, 1, 8]]

    [pose] = [each for each in with_votes(estimators["ycb"], turn_half) if each.score > 0.5]
    turned = TRUTH[2]._replace(frame_from_object=TRUTH[2].frame_from_object @ level_pose(np.pi))
    assert pose.object.symmetric
    assert min(corner_error(pose, TRUTH[2]), corner_error(pose, turned)) < 0.004


@pytest.mark.parametrize("fisheye", [False, True])
def test_distorted_images_and_depth_at_half_their_size(estimators, fisheye):
    frame = rendered(TRUTH, (640, 480))
    lens = Lens((640, 480), tuple(frame.intrinsics.ravel()), (0.5, 0.1, 0, 0), fisheye)
    sources = lens.pinhole_pixels(np.dstack(np.indices((480, 640))[::-1])).astype(np.float32)
    colour, depth = (
        cv2.remap(each, sources, None, cv2.INTER_NEAREST)
        for each in (frame.colour.pixels, frame.depth.values)
    )
    bent = replace(
        frame, colour=DistortedImage(RawImage(colour), lens), depth=RawDepth(depth[::2, ::2], 1000)
    )
    assert_found(told(estimators["linemod"], bent, TRUTH[1:2]), TRUTH[1:2])
    xyz = Program.read(estimators["linemod"].tensors["xyz"])[0]
    heights = moved(np.linalg.inv(TRUTH[0].frame_from_object), xyz)[:, 2]
    assert np.percentile(abs(heights), 60) < 0.001  # The table is flat again.


def test_icp_mends_a_bias_of_the_votes(small_model):
    pytest.importorskip("open3d")

    def shift(_logits, votes):
        votes += 0.003, -0.003, 0.004

    errors = []
    for refine in (False, True):
        estimator = ToldEstimator.load(small_model("linemod"), "onnxruntime", refine=refine)
        errors += [
            corner_error(pose, TRUTH[1]) for pose in with_votes(estimator, shift, TRUTH[1:2])
        ]
    assert errors[0] > 0.005 > 0.002 > errors[1]
