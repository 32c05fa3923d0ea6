"""The pose node in a process of its own, over DDS."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from bev_perception.messages.kinds import DETECTION_ARRAY, TF
from bev_perception.messages.markers import MARKER_ARRAY
from bev_perception.pvn3d.bench.table_scene import rendered
from bev_perception.results.poses.messages import read_pose_array
from bev_perception.ros.parameter_file import read_parameters
from bev_perception.sensors.stamps import SECOND, stamp_ns
from test.command import bev_perception
from test.drives import Drive
from test.pvn3d.scenes import Oracle, assert_found, camera_messages, cloud_message, cloud_of
from test.small_models import OBJECTS

pytest.importorskip("rclpy")
ORACLE = Path(__file__).with_name("oracle_node.py")
FRAME = rendered(Oracle.truth, (640, 480))
NAMES = {each.name: each for each in OBJECTS}
IMAGES = {"image_topic": "/rgb/image", "depth_topic": "/depth/image"}


def answer(node, heard, messages):
    before = len(heard)
    node.play(messages)
    node.wait_until(lambda: len(heard) > before, 30)
    return heard[-1]


def test_known_poses_from_a_cloud(start_node, small_model, engine):
    options = {"engine": engine, "publish_tf": True, "tf_prefix": "arm/"}
    node = start_node(script=ORACLE, model=str(small_model("ycb")), **options)
    heard = node.listen("/pvn3d/detections", DETECTION_ARRAY)
    markers, transforms = node.listen("/pvn3d/markers", MARKER_ARRAY), node.listen("/tf", TF)
    node.connect(messages := camera_messages(FRAME, SECOND, "cloud"))

    result = answer(node, heard, messages)
    assert (stamp_ns(result), result.header.frame_id) == (SECOND, "camera")
    assert_found(poses := list(read_pose_array(result, NAMES)), Oracle.truth)
    node.wait_until(lambda: markers and transforms)
    cubes = [marker for marker in markers[0].markers if marker.type == marker.CUBE]
    for pose, detection, cube, link in zip(
        poses, result.detections, cubes, transforms[0].transforms, strict=True
    ):
        middle, own = detection.bbox.center.position, link.transform.translation
        np.testing.assert_allclose([middle.x, middle.y, middle.z], pose.box_centre)
        assert (cube.pose, cube.scale) == (detection.bbox.center, detection.bbox.size)
        assert (link.child_frame_id, [own.x, own.y, own.z]) == (f"arm/{pose.id}", pose.position)

    xyz, rgb, topic = cloud_of(FRAME), FRAME.colour.pixels, "/camera/points"
    assert not answer(
        node, heard, [(topic, cloud_message(xyz * np.nan, rgb, 2 * SECOND))]
    ).detections
    node.publish(topic, cloud_message(xyz.reshape(1, -1, 3), rgb.reshape(1, -1, 3), 3 * SECOND))
    node.wait_until(lambda: "/camera/points carries unorganised clouds" in node.status.message)
    assert len(answer(node, heard, camera_messages(FRAME, 4 * SECOND, "cloud")).detections) == 3
    assert (len(heard), node.interrupt()) == (3, 0)


def test_known_poses_from_colour_and_compressed_depth(start_node, small_model, engine):
    node = start_node(script=ORACLE, model=str(small_model("linemod")), engine=engine, **IMAGES)
    heard = node.listen("/pvn3d/detections", DETECTION_ARRAY)
    node.connect(messages := camera_messages(FRAME, SECOND, "compressed"))
    assert_found(list(read_pose_array(answer(node, heard, messages), NAMES)), Oracle.truth[1:2])


def test_the_whole_seeded_network_runs_beside_the_box_node(start_node, small_model, engine):
    drive = Drive()
    boxes = start_node(model=str(small_model()), engine=engine, image_topics=drive.image_topics)
    poses = start_node(script="pvn3d", model=str(small_model("ycb")), engine=engine, **IMAGES)
    heard = poses.listen("/pvn3d/detections", DETECTION_ARRAY)
    poses.connect(camera_messages(FRAME, 0, "raw"))
    boxes.connect(driving := [entry[1:] for entry in drive.messages()])
    for index, entry in enumerate(driving, 1):
        boxes.publish(*entry)
        if index % 10 == 0:
            result = answer(poses, heard, camera_messages(FRAME, index * SECOND // 100, "raw"))
            assert not result.detections  # Seeded weights give votes that do not agree.
    boxes.wait_until(lambda: boxes.received["/bevdet4d/detections"])
    assert len(heard) == len(driving) // 10 > 2
    assert all(f"Using {engine}" in node.log for node in (boxes, poses))


def test_the_doctor_finds_a_live_cloud(start_node, small_model, tmp_path):
    model = small_model("ycb")
    node = start_node(script=ORACLE, model=str(model), engine="onnxruntime")
    small = rendered(Oracle.truth, (160, 120))
    node.connect(camera_messages(small, SECOND, "cloud"))
    options = "--live", "--seconds", 2, "--model", model, "--engine", "onnxruntime"
    with ThreadPoolExecutor(1) as thread:
        doctor = thread.submit(bev_perception, "doctor", *options, "-o", tmp_path / "robot.yaml")
        stamps = count(SECOND, SECOND // 2)
        while not doctor.done():
            node.play(camera_messages(small, next(stamps), "cloud"), pause=0.5)
    result = doctor.result()
    assert "ok   /camera/points: 160x120" in result.stdout, result.stdout + result.stderr
    assert read_parameters(tmp_path / "robot.yaml", "pvn3d")["cloud_topic"] == "/camera/points"
