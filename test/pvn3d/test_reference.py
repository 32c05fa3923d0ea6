"""Against the original code, within the limits of its specification."""

import json

import numpy as np
import pytest
from scipy.spatial import KDTree

from bev_perception.compute.program import Program
from bev_perception.engines.engine import EngineName, open_engine
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.evaluation.poses.errors import add, add_s, auc
from bev_perception.ops.points.ball_query import ball_query
from bev_perception.ops.points.farthest_points import farthest_points
from bev_perception.ops.points.mean_shift import mean_shift
from bev_perception.ops.points.three_nearest import three_nearest
from bev_perception.pvn3d.config import read_config
from bev_perception.pvn3d.estimator import Estimator
from bev_perception.pvn3d.network import Network, Points
from bev_perception.pvn3d.rigid_fit import rigid_fit
from bev_perception.pvn3d.settings import MIN_POINTS, SCORE_THRESHOLD
from bev_perception.pvn3d.voting import Voting
from bev_perception.sensors.transforms import moved
from test.ops.running import run
from test.pvn3d.golden import ROOT, each_case
from test.reference import for_cases

EDGE_CASES = ROOT / "oracle/ops_edge_cases.npz"
NAMES = ["lattice", "origin", "duplicates", "small"] * EDGE_CASES.exists()


def bgr_features(case):
    points = case.arrays["points"]
    colour = points[:, 3:6] if case.variant == "linemod" else points[:, 5:2:-1]
    return np.pad(np.hstack([colour, points[:, 6:]]), ((0, 0), (0, 2)))


def outputs(logits, offsets):
    """In the goldens' layout."""
    offsets = offsets.reshape(-1, 9, 3)[::4].astype(float)
    return {
        "seg_logits": logits[0, ::4, 0],
        "kp_offsets": offsets[:, :8].transpose(1, 0, 2),
        "ctr_offsets": offsets[:, 8],
    }


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


@each_case("network_*")
@pytest.mark.parametrize("full_precision", [True, pytest.param(False, marks=pytest.mark.gpu)])
def test_the_network_from_the_golden_points(case, engine, seeded_model, full_precision):
    if engine == "onnxruntime" and not full_precision:
        pytest.skip("the CPU runs FP32")
    golden, model, opened = (
        case.arrays,
        ModelFolder(seeded_model(case)),
        open_engine(EngineName(engine)),
    )
    program = Program(opened.gpu, full_precision=full_precision)
    image = case.frame().colour.decoded()
    colour = program.zeros((1, 480, 640, 3), program.feature_dtype)
    network = Network(program, opened, model, read_config(model), colour)
    arrays = (
        golden["choose"].astype(np.int32),
        golden["points"][:, :3],
        bgr_features(case)[:, None].astype(program.feature_dtype),
    )
    results = network.finish(Points(*(program.constant(each[None]) for each in arrays)))
    program.prepare()
    program.write(colour, image.pixels.take(image.rgb_channels[::-1], axis=2))
    program.run()

    tensors = {name: program.read(buffer)[0] for name, buffer in network.tensors.items()}
    actual = outputs(*map(program.read, results))
    np.testing.assert_array_equal(tensors["farthest"], golden["fps0"])
    for level in range(4):
        for name in (f"ball{level}_0", f"ball{level}_1"):
            np.testing.assert_array_equal(tensors[name], golden[name])
        np.testing.assert_array_equal(tensors[f"nearest{level}"], golden[f"nn{level}"])
        actual[f"sa{level}"] = tensors[f"abstracted{level}"][::16, 0, ::4].T
    worst = max(abs(values - golden[name]).max() for name, values in actual.items())
    relative = max(
        rms(values - golden[name]) / rms(golden[name]) for name, values in actual.items()
    )
    labels = (program.read(results[0])[0, :, 0].argmax(axis=1) == golden["seg_label"]).mean()
    print(f"largest difference {worst:.1e}, relative {relative:.1e}, labels {labels:.2%}")
    assert worst < 5e-4 if full_precision else relative < 1e-2
    assert labels > (0.9995 if full_precision else 0.98)


@each_case("network_*")
def test_from_the_frame_to_the_outputs(case, engine, seeded_model, monkeypatch):
    golden, frame = case.arrays, case.frame()

    class AtGoldenPlaces(Network):
        """The last bit of a filled depth varies with OpenCV's release, and would change indices."""

        def finish(self, points):
            xyz = self._program.constant(golden["points"][None, :, :3])
            return super().finish(points._replace(xyz=xyz))

    monkeypatch.setattr(Estimator, "network_class", AtGoldenPlaces)
    estimator = Estimator.load(seeded_model(case), engine, full_precision=True)
    # Meet the golden's pixels first.
    Program.write(
        estimator.tensors["order"], np.argsort(~np.isin(np.arange(480 * 640), golden["choose"]))
    )
    assert not estimator.estimate(frame).poses  # Seeded weights give votes that do not agree.
    tensors = {name: Program.read(buffer) for name, buffer in estimator.tensors.items()}

    valid = np.flatnonzero(tensors["valid"])
    lottery = (np.arange(len(valid)) < 12288).astype(int)
    np.random.RandomState(golden["sample_seed"]).shuffle(lottery)
    np.testing.assert_array_equal(valid[lottery == 1], golden["choose"])
    np.testing.assert_array_equal(tensors["chosen"][0], golden["choose"])
    features, expected = tensors["features"][0, :, 0], bgr_features(case)
    np.testing.assert_array_equal(features[:, :3], expected[:, :3])
    if case.variant == "ycb":
        np.testing.assert_array_equal(np.packbits(tensors["valid"]), golden["filled_valid_bits"])
        filled = tensors["depth"][0, ::4, ::4] * 10_000.0
        print(f"filled depth within {abs(filled - golden['filled_depth']).max():.3f} raw units")
        np.testing.assert_allclose(filled, golden["filled_depth"], atol=0.1, rtol=0)
    limit = 1e-5 if case.variant == "ycb" else 0  # That of the filled depth.
    np.testing.assert_allclose(tensors["xyz"][0], golden["points"][:, :3], atol=limit, rtol=0)
    degrees = np.degrees(np.linalg.norm(features[:, 3:] - expected[:, 3:], axis=1))
    error = rms(outputs(tensors["logits"], tensors["offsets"])["kp_offsets"] - golden["kp_offsets"])
    print(f"99 % of normals within {np.percentile(degrees, 99):.4f}°, offsets {error:.4f} RMS")
    if case.variant == "ycb":  # That last bit also decides ties for the 50th neighbour.
        cloud = KDTree(tensors["cloud"][tensors["valid"] > 0])
        degrees = degrees[np.diff(cloud.query(tensors["xyz"][0], [50, 51])[0])[:, 0] > 2e-7]
    assert len(degrees) > 10_000
    assert np.percentile(degrees, 99) < 0.05
    assert error < 0.01


@for_cases("pvn3d", {name: name for name in NAMES})
def test_edge_cases(case, device):
    golden = {key.removeprefix(f"{case}_"): value for key, value in np.load(EDGE_CASES).items()}
    xyz, queries = golden["xyz"][None], golden["queries"][None]
    indices, sampled = run(device, farthest_points, [xyz], len(golden["fps"]))
    np.testing.assert_array_equal(indices[0], golden["fps"])
    balls = run(device, ball_query, [xyz, queries], float(golden["radius"]), 16)
    np.testing.assert_array_equal(balls[0], golden["ball"])
    nearest, distances = run(device, three_nearest, [xyz, sampled])
    np.testing.assert_array_equal(nearest[0], golden["nn"])
    np.testing.assert_array_equal(distances[0], golden["nn_dist2"])


class OnePerClass(Voting):
    """As in the original, every label that occurs is an object."""

    def _group_points(self, program, objects, labels, votes, xyz):
        present = np.isin(np.arange(1, 65), self.labels) * np.arange(1, 65)
        arrays = self.labels - 1, present
        return [program.constant(each[None].astype(np.int32)) for each in arrays]


def vote(case, device, kind, min_points):
    """Each point's label, and by label the instances, poses and scores."""
    golden, program = case.arrays, Program(device, full_precision=True)
    ycb, objects = case.variant == "ycb", case.objects
    objects = list(objects.values()) if ycb else [objects[int(golden["obj_ids"][0])]]
    offsets = np.concatenate([golden["kp_offsets"], golden["ctr_offsets"][None]])
    arrays = (
        np.eye(len(objects) + 1, dtype=np.float32)[golden["label"], None],
        offsets.transpose(1, 0, 2).reshape(-1, 1, 27).astype(np.float32),
        golden["xyz"],
        np.int32(12288),
    )
    buffers = [program.constant(each[None]) for each in arrays]
    voting = type("Case", (kind,), {"labels": golden["label"].astype(int)})(
        program, objects, *buffers, by_centres=ycb
    )
    program.prepare()
    voting.min_points.host[:] = min_points
    program.run()
    labels, found = np.zeros(12288, int), {}
    for instance in voting.instances():
        labels[program.read(voting.groups)[0] == instance.group] = instance.label
        [pose], [rigidity] = rigid_fit(
            objects[instance.label - 1].landmarks[None], instance.landmarks[None]
        )
        assert instance.label not in found
        found[instance.label] = instance.landmarks, pose, instance.agreement * rigidity
    return labels, found


def assert_as_the_original(golden, index, landmarks, pose):
    np.testing.assert_allclose(landmarks, golden["voted_keypoints"][index], atol=2e-5, rtol=0)
    np.testing.assert_allclose(pose[:3, :3], golden["poses"][index, :, :3], atol=2e-4, rtol=0)
    np.testing.assert_allclose(pose[:3, 3], golden["poses"][index, :, 3], atol=2e-5, rtol=0)


@each_case("voting_*")
def test_voting_with_one_object_for_each_label(case, device):
    golden, (labels, found) = case.arrays, vote(case, device, OnePerClass, 1)
    np.testing.assert_array_equal(labels, golden["final_label"])
    for index, label in enumerate(golden["class_ids"]):
        if label in labels:
            assert_as_the_original(golden, index, *found[label][:2])

    votes = golden["ms_votes"][None, None]
    everyone = np.zeros(votes.shape[1:3], np.int32)
    modes, _, inliers = run(device, mean_shift, [votes, everyone], 1, 0.08, 0.02)
    np.testing.assert_allclose(modes.ravel(), golden["ms_centre"], atol=2e-5, rtol=0)
    np.testing.assert_array_equal(inliers.ravel() == 0, golden["ms_inliers"])


@each_case("voting_*")
def test_the_defaults_find_the_real_objects_and_no_others(case, device):
    golden, (labels, found) = case.arrays, vote(case, device, Voting, MIN_POINTS)
    ids, real = golden["obj_ids"].tolist(), golden["gt_obj_ids"].tolist()
    expected = {golden["class_ids"][ids.index(id)]: id for id in real}
    assert {label for label in found if found[label][2] > SCORE_THRESHOLD} == expected.keys()
    for label, id in expected.items():
        landmarks, pose, _ = found[label]
        # The original lets a class that is not there take points from those that are.
        if np.array_equal(labels == label, golden["final_label"] == label):
            assert_as_the_original(golden, ids.index(id), landmarks, pose)
        else:
            assert len(ids) > len(real)
        truth, corners = golden["gt_poses"][real.index(id)], np.array(case.objects[id].corners_m)
        assert abs(moved(pose, corners) - moved(truth, corners)).max() < 0.005


@each_case("voting_*")
def test_pose_errors(case):
    pytest.importorskip("open3d")
    from bev_perception.results.poses import meshes

    golden = case.arrays
    for index, id in enumerate(golden["gt_obj_ids"]):
        vertices = np.array(meshes.read_mesh(case.data / f"models/obj_{id:06}.ply", 0.001).vertices)
        points = vertices[:: 8 if case.variant == "linemod" else 1]
        pair = golden["poses"][golden["obj_ids"].tolist().index(id)], golden["gt_poses"][index]
        assert add(points, *pair) == pytest.approx(golden["add"][index], abs=1e-6)
        assert add_s(points, *pair) == pytest.approx(golden["adds"][index], abs=1e-6)


@for_cases("pvn3d", {path.stem: path for path in ROOT.glob("oracle/auc_cases.json")})
def test_auc(case):
    for each in json.loads(case.read_text()):
        assert auc(each["distances_m"]) == pytest.approx(each["auc"], abs=1e-4)
