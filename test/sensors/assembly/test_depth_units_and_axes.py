"""Depth in the wrong unit is refused, and a cloud's points get the axes that its frame names."""

import numpy as np
import pytest

from bev_perception.errors import SetupError
from bev_perception.sensors.depth import depth_from_message
from bev_perception.sensors.transforms import BODY_FROM_OPTICAL, moved
from test.pvn3d.scenes import cloud_message, compressed_depth, image_message, png
from test.sensors.assembly.test_rgbd import (
    KNOWN,
    METRES,
    MILLIMETRES,
    RGB,
    XYZ,
    from_cloud,
    points,
    rvl,
)

WHOLE_METRES = np.ceil(MILLIMETRES / 1000).astype(np.uint16)


def with_left_part(values, value, columns):
    changed = values.copy()
    changed[:, :columns] = value
    return changed


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (image_message(WHOLE_METRES, "16UC1"), "unit is wrong"),
        (image_message(with_left_part(WHOLE_METRES, 0xFFFF, 40), "mono16"), "unit is wrong"),
        (image_message(METRES / 1000, "32FC1"), "unit is wrong"),
        (compressed_depth(png(WHOLE_METRES), "16UC1; compressedDepth png"), "unit is wrong"),
        (compressed_depth(rvl(WHOLE_METRES), "16UC1; compressedDepth rvl"), "unit is wrong"),
        (image_message(-METRES, "32FC1"), "z axis forward"),
    ],
)
def test_depth_that_no_camera_measures_is_refused(message, cause):
    with pytest.raises(SetupError, match=f"/depth .*{cause}"):
        depth_from_message(message, "/depth").decoded()


@pytest.mark.parametrize(
    ("values", "encoding"),
    [
        pytest.param(MILLIMETRES // 10, "16UC1", id="close up"),
        pytest.param(with_left_part(MILLIMETRES, 20, 60), "16UC1", id="a finger at the lens"),
        pytest.param(with_left_part(METRES, 1000, 70), "32FC1", id="mostly sky"),
        pytest.param(np.full_like(MILLIMETRES, 0xFFFF), "16UC1", id="out of range"),
        pytest.param(np.full_like(METRES, -1), "32FC1", id="marked as unknown"),
    ],
)
def test_unusual_scenes_are_taken_as_they_are(values, encoding):
    depth = depth_from_message(image_message(values, encoding), "/depth")
    np.testing.assert_array_equal(depth.values, values)


def test_a_cloud_that_was_scaled_to_metres_twice_is_refused():
    assert "unit is wrong" in from_cloud(cloud_message(XYZ / 1000, RGB))


@pytest.mark.parametrize(
    ("frame_id", "frame_from_optical"),
    [
        ("head_optical_frame", np.eye(4)),
        ("robot/camera_link_optical", np.eye(4)),
        ("camera_optical_link", np.eye(4)),
        ("camera_link", BODY_FROM_OPTICAL),
        ("optical_bench/camera", BODY_FROM_OPTICAL),
    ],
)
def test_points_with_x_forward_get_the_axes_of_their_frame(frame_id, frame_from_optical):
    message = cloud_message(moved(BODY_FROM_OPTICAL, XYZ), RGB)
    message.header.frame_id = frame_id
    frame = from_cloud(message)
    assert frame.frame_id == frame_id
    expected = moved(frame_from_optical, XYZ)
    np.testing.assert_allclose(points(frame)[KNOWN], expected[KNOWN], atol=1e-6)
