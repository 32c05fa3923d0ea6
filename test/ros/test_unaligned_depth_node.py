"""The pose node finds the depth's CameraInfo and TF by itself, over DDS."""

import numpy as np
import pytest

from bev_perception.messages.kinds import DETECTION_ARRAY
from bev_perception.messages.sensors import camera_info, tf, transform
from bev_perception.results.poses.messages import read_pose_array
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import level_pose
from test.pvn3d.scenes import Oracle, assert_found, camera_messages, image_message
from test.ros.test_pose_node import FRAME, IMAGES, NAMES, ORACLE, answer

pytest.importorskip("rclpy")


@pytest.mark.slow
def test_known_poses_from_depth_that_is_upside_down(start_node, small_model, engine):
    width, height = FRAME.depth.size
    intrinsics = FRAME.intrinsics.copy()
    intrinsics[:2, 2] = (width - 1, height - 1) - intrinsics[:2, 2]
    turned = FRAME.depth.values[::-1, ::-1].copy()
    messages = [
        ("/tf_static", tf(transform(0, "camera", "depth", level_pose(np.pi)))),
        ("/depth/camera_info", camera_info(SECOND, "depth", (width, height), intrinsics)),
        *camera_messages(FRAME, SECOND, "raw")[:2],
        ("/depth/image", image_message(turned, "16UC1", SECOND, "depth")),
    ]
    node = start_node(script=ORACLE, model=str(small_model("ycb")), engine=engine, **IMAGES)
    heard = node.listen("/pvn3d/detections", DETECTION_ARRAY)
    node.connect(messages)
    result = answer(node, heard, messages)
    assert result.header.frame_id == "camera"
    assert_found(list(read_pose_array(result, NAMES)), Oracle.truth)
