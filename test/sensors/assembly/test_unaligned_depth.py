"""Depth from a camera of its own gives what the colour camera would have measured."""

import pickle

import cv2
import numpy as np
import pytest

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.messages.sensors import camera_info, tf, transform
from bev_perception.pvn3d.family import Pvn3dFamily
from bev_perception.pvn3d.settings import PoseSettings
from bev_perception.recordings.pose_truth import PoseTruth
from bev_perception.recordings.rgbd import RgbdRecording
from bev_perception.sensors.depth import RawDepth
from bev_perception.sensors.rgbd_settings import RgbdSettings
from bev_perception.sensors.transforms import BODY_FROM_OPTICAL, inverse, level_pose, tilted_pose
from test.cli.pose_inputs import pose_bag
from test.pvn3d.scenes import cloud_message, compressed_depth, image_message, png
from test.small_models import OBJECTS

STAMP = 10**9
COLOUR, DEPTH = "/cam/colour/image", "/cam/depth/image"
COLOUR_INFO, DEPTH_INFO = "/cam/colour/camera_info", "/cam/depth/camera_info"
BESIDE = level_pose(0.02, (0.06, 0.01, 0)) @ tilted_pose(0.03, -0.02)
PINHOLE, BARREL = (0, 0, 0, 0, 0), (-0.15, 0.02, 0, 0, 0)


def info(frame_id, size, focal, distortion=PINHOLE):
    intrinsics = np.array([[focal, 0, size[0] / 2 + 1], [0, focal, size[1] / 2 - 2], [0, 0, 1]])
    return camera_info(STAMP, frame_id, size, intrinsics, distortion)


def measured(camera, colour_from_camera=None):
    """The metres to a plate that hangs before a wall, and hides a part of it."""
    pose = np.eye(4) if colour_from_camera is None else colour_from_camera
    pixels = np.dstack(np.indices((camera.height, camera.width), float)[::-1])
    rays = cv2.undistortPoints(pixels.reshape(-1, 1, 2), camera.k.reshape(3, 3), camera.d)
    rays = np.dstack([rays.reshape(pixels.shape), np.ones(pixels.shape[:2])]) @ pose[:3, :3].T
    plate, wall = ((z - pose[2, 3]) / rays[..., 2] for z in (0.4, 1.0))
    on_plate = abs(pose[:2, 3] + plate[..., None] * rays[..., :2] - (0.05, 0)).max(axis=2) < 0.08
    return np.where(on_plate, plate, wall)


def scene(colour=None, depth=None, pose=BESIDE):
    colour = colour or info("colour", (160, 120), 150)
    depth = depth or info("depth", (212, 120), 105)
    millimetres = np.rint(1000 * measured(depth, pose)).astype(np.uint16)
    pixels = np.zeros((colour.height, colour.width, 3), np.uint8)
    links = transform(0, "link", "colour", np.eye(4)), transform(0, "link", "depth", pose)
    return {
        COLOUR_INFO: colour,
        COLOUR: image_message(pixels, "rgb8", STAMP, "colour"),
        DEPTH: image_message(millimetres, "16UC1", STAMP, depth.header.frame_id),
        DEPTH_INFO: depth,
        "/tf_static": tf(*links),
    }


def live(messages):
    """The node's assembler and its frames. The depth's CameraInfo and TF come after the images."""
    settings = PoseSettings(model="unused", image_topic=COLOUR, depth_topic=DEPTH)
    assembler, frames = Pvn3dFamily().live_assembler(settings), []
    for topic, message in messages.items():
        if topic.startswith("/tf"):
            assembler.add_transforms(message, static=topic == "/tf_static")
        for camera, topics in enumerate(assembler.topics):
            if topic == topics.info:
                assembler.add_info(camera, message)
            elif topic == topics.image:
                assembler.add_image(camera, message)
        frames += assembler.frames()
    return assembler, [*frames, *assembler.finish()]


def replayed(path, messages):
    with Bag(write_bag(path / "bag", [(STAMP, *each) for each in messages.items()])) as bag:
        recording = RgbdRecording(bag, RgbdSettings())
        return recording.assembler, list(recording)


def assert_registered(frame, colour):
    depth, truth = pickle.loads(pickle.dumps(frame)).depth.decoded().values, measured(colour)
    plate = (truth < 0.5).astype(np.uint8)
    on_edge = cv2.morphologyEx(plate, cv2.MORPH_GRADIENT, np.ones((5, 5))) > 0
    known = depth > 0
    assert frame.frame_id == "colour"
    np.testing.assert_allclose(depth[known & ~on_edge], truth[known & ~on_edge], atol=0.002)
    assert known[(plate > 0) & ~on_edge].all()
    assert known.mean() > 0.8
    middles = [np.argwhere((each > 0) & (each < 0.5)).mean(axis=0) for each in (depth, truth)]
    np.testing.assert_allclose(*middles, atol=1.2)


@pytest.mark.parametrize("seed", range(24))
def test_any_two_cameras(seed):
    random = np.random.default_rng(seed)
    colour = info("colour", (160, 120), random.uniform(140, 170), (PINHOLE, BARREL)[seed % 2])
    size, focal = [((212, 120), 105), ((150, 150), 110), ((400, 300), 260)][seed % 3]
    depth = info("depth", size, focal, (PINHOLE, BARREL)[seed // 2 % 2])
    pose = level_pose(random.uniform(-0.1, 0.1), random.uniform(-0.05, 0.05, 3))
    _, [frame] = live(scene(colour, depth, pose @ tilted_pose(*random.uniform(-0.05, 0.05, 2))))
    assert_registered(frame, colour)


def test_what_the_depth_camera_could_not_see_stays_unknown():
    _, [frame] = live(scene(pose=level_pose(0, (0.06, 0, 0))))
    # The plate begins at column 70, and its shadow on the wall is 150 * 0.06 * 1.5 pixels wide.
    row = frame.depth.decoded().values[58]
    assert not row[59:68].any()
    np.testing.assert_allclose(row[[54, 72]], [1.0, 0.4], atol=0.001)


@pytest.mark.parametrize("hole", [np.nan, np.inf, -np.inf, 0])
def test_floats_with_holes(hole):
    messages = scene()
    metres = measured(messages[DEPTH_INFO], BESIDE).astype(">f4")
    metres[:, 60:70] = hole
    _, [frame] = live(messages | {DEPTH: image_message(metres, "32FC1", STAMP, "depth")})
    assert_registered(frame, messages[COLOUR_INFO])


def test_a_mounting_may_come_on_tf():
    messages = scene()
    messages["/tf"] = messages.pop("/tf_static")
    assert_registered(*live(messages)[1], messages[COLOUR_INFO])


def test_a_bag_with_compressed_depth_among_other_streams(tmp_path):
    messages = scene()
    raw = messages.pop(DEPTH)
    values = raw.data.view(np.uint16).reshape(raw.height, raw.width)
    packed = compressed_depth(png(values), "16UC1; compressedDepth png", STAMP)
    packed.header.frame_id = "depth"
    messages[DEPTH + "/compressedDepth"] = packed
    messages["/cam/ir/image"] = image_message(values * 0 + 99, "mono16", STAMP, "depth")
    messages["/cam/points"] = cloud_message(np.ones((1, 9, 3)), np.ones((1, 9, 3), np.uint8))
    assert_registered(*replayed(tmp_path, messages)[1], messages[COLOUR_INFO])


def test_another_lens_in_the_same_frame_needs_no_tf(tmp_path):
    messages = scene(depth=info("colour", (160, 120), 110), pose=np.eye(4))
    del messages["/tf_static"]
    messages = {DEPTH_INFO: messages[DEPTH_INFO]} | messages
    for _, [frame] in (live(messages), replayed(tmp_path, messages)):
        assert_registered(frame, messages[COLOUR_INFO])


@pytest.mark.parametrize(
    "depth_info",
    [
        pytest.param(None, id="none"),
        pytest.param(info("colour", (160, 120), 150.5, BARREL), id="the colour's"),
        pytest.param(info("colour", (160, 120), 0), id="blank"),
        pytest.param(info("colour", (212, 120), 105), id="of another size"),
        pytest.param(info("depth", (160, 120), 105), id="of the sensor"),
    ],
)
def test_aligned_depth_is_untouched_and_needs_nothing_more(tmp_path, depth_info):
    messages = scene(depth=info("colour", (160, 120), 150), pose=np.eye(4))
    del messages["/tf_static"], messages[DEPTH_INFO]
    if depth_info:
        messages = {DEPTH_INFO: depth_info} | messages
    for assembler, [frame] in (live(messages), replayed(tmp_path, messages)):
        assert isinstance(frame.depth, RawDepth)
        assert not assembler.silent_topics()
        assert not assembler.ledger.snapshot()[1]
    assert assembler.tree is None


@pytest.mark.parametrize(
    ("topic", "message", "cause"),
    [
        (DEPTH_INFO, None, "publish the depth's own CameraInfo"),
        ("/tf_static", None, "TF does not connect 'depth' to 'colour'"),
        (DEPTH_INFO, info("depth", (106, 60), 52), "CameraInfo describes 106x60"),
        (DEPTH_INFO, info("colour", (212, 120), 105), "give both the optical frame"),
        ("/tf_static", inverse(BODY_FROM_OPTICAL), "optical frames"),
        ("/tf_static", level_pose(0, (15, 0, 0)), "in metres"),
    ],
)
def test_depth_that_cannot_be_registered_is_refused(topic, message, cause):
    if isinstance(message, np.ndarray):
        message = tf(transform(0, "colour", "depth", message))
    messages = scene() | {topic: message}
    assembler, frames = live({name: each for name, each in messages.items() if each})
    assert not frames
    assert assembler.ledger.cameras[1].misconfigured
    assert cause in str(assembler.ledger.cameras[1].fault)


def test_ground_truth_shares_the_tree_that_registers(tmp_path):
    with Bag(pose_bag(tmp_path / "aligned", "raw")) as bag:
        truth = dict(bag.messages(["/ground_truth/detections"]))
    entries = [(STAMP, *each) for each in (scene() | truth).items()]
    with Bag(write_bag(tmp_path / "bag", entries)) as bag:
        recording = RgbdRecording(bag, RgbdSettings())
        pairs = PoseTruth(recording, dict(enumerate(OBJECTS)), "ground_truth").pair(recording)
        [(frame, _)] = pairs
        assert_registered(frame, scene()[COLOUR_INFO])
