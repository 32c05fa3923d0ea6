import numpy as np
import pytest

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.errors import PerceptionError
from bev_perception.messages.typestore import blank
from bev_perception.recordings.box_truth import BoxTruth
from bev_perception.recordings.rig import RigRecording
from bev_perception.results.boxes.detections import Box, Detections
from bev_perception.results.boxes.messages import detected_objects, detection_array
from bev_perception.sensors.settings import RigSettings
from test.drives import MS, START, Drive, odom_from_base

CLASSES = ["car", "barrier"]
BOX = Box("barrier", 1, [10, 2, 0.5], [4, 2, 1], 0.5, [3, -1])


def box_in(new_from_old, later_ns=0):
    [box] = Detections.of(0, "", [BOX.label], [BOX]).seen_from("", new_from_old, later_ns)
    return box


def labels(box=BOX, stamp=START, frame="base_link", topics=("detections", "objects")):
    truth = Detections.of(stamp, frame, CLASSES, [box])
    made = {"detections": detection_array(truth, blank), "objects": detected_objects(truth, blank)}
    return [(stamp, f"/ground_truth/{topic}", made[topic]) for topic in topics]


def paired(tmp_path, recorded, classes=CLASSES):
    messages = sorted([*Drive(period=33 * MS).messages(), *recorded], key=lambda entry: entry[0])
    with Bag(write_bag(tmp_path / "bag", messages)) as bag:
        recording = RigRecording(bag, RigSettings())
        frames = BoxTruth(recording, classes).pair(recording)
        return [None if truth is None else list(truth) for _, truth in frames]


def assert_same(box, expected):
    assert (box.label, box.velocity is None) == (expected.label, expected.velocity is None)
    values = [[*b.center, *b.size, b.yaw, *(b.velocity or [])] for b in (box, expected)]
    np.testing.assert_allclose(*values, atol=2e-3)


@pytest.mark.parametrize(
    ("box", "topics", "expected"),
    [
        (BOX, ["detections", "objects"], BOX),
        (BOX, ["detections"], BOX._replace(velocity=None)),
        (BOX._replace(label="car"), ["objects"], BOX._replace(label="car")),
    ],
)
def test_names_and_velocities_come_from_their_topics(tmp_path, box, topics, expected):
    [box], *rest = paired(tmp_path, labels(box, topics=topics))
    assert rest == [None] * 3
    assert_same(box, expected)


def test_labels_of_another_instant_go_to_the_nearest_frame_and_move_with_it(tmp_path):
    frame, stamp = START + 33 * MS, START + 45 * MS
    later_from_frame = np.linalg.solve(odom_from_base(stamp), odom_from_base(frame))
    before, [box], *after = paired(tmp_path, labels(box_in(later_from_frame, 12 * MS), stamp))
    assert [before, *after] == [None] * 3
    assert_same(box, BOX)


def test_labels_in_the_odometry_frame_keep_their_precision(tmp_path):
    far = box_in(odom_from_base(START))
    [(_, topic, message)] = labels(far._replace(label="car"), frame="odom", topics=["objects"])
    position = message.objects[0].kinematics.pose_with_covariance.pose.position
    position.x, position.y, position.z = far.center
    assert_same(paired(tmp_path, [(START, topic, message)])[0][0], BOX._replace(label="car"))


@pytest.mark.parametrize(
    ("recorded", "classes", "cause"),
    [
        ([], CLASSES, "has no ground truth"),
        (labels(), ["bus"], "labels only barrier"),
        (labels(BOX._replace(size=[0, 1, 1])), CLASSES, "no size"),
        (labels()[:1] + labels(BOX._replace(center=[0, 0, 0]))[1:], CLASSES, "same order"),
    ],
)
def test_refusals(tmp_path, recorded, classes, cause):
    with pytest.raises(PerceptionError, match=cause):
        paired(tmp_path, recorded, classes)
