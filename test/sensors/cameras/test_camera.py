import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bev_perception.errors import InputError
from bev_perception.sensors.cameras.camera import camera_from_info
from bev_perception.sensors.topics import CameraTopics
from test.drives import camera_info, roi

K = np.array([500.0, 0, 320, 0, 400, 240, 0, 0, 1])


def test_roi_then_binning():
    info = camera_info(size=(640, 480), k=K, binning_x=2, binning_y=4, roi=roi(20, 40, 600, 400))
    camera = camera_from_info(info, "", rectified=False)
    assert camera.size == (300, 100)
    assert camera.intrinsics.tolist() == [[250, 0, 150], [0, 100, 50], [0, 0, 1]]


def test_rectified_images_follow_p_and_r():
    rotation = Rotation.from_euler("y", 0.1).as_matrix()
    info = camera_info(k=K, d=np.full(5, 0.1), r=rotation.ravel())
    camera = camera_from_info(info, "", rectified=True)
    point = np.array([1.0, 2, 10])
    pixel = info.p.reshape(3, 4)[:, :3] @ rotation @ point
    ray = camera.optical_from_image[:3, :3] @ np.linalg.solve(camera.intrinsics, pixel)
    np.testing.assert_allclose(ray, point)


def test_which_topics_are_rectified():
    names = "/a/image_rect", "/a/image_rect_color/compressed", "/rect/image_raw", "/a/image_direct"
    assert [CameraTopics(name, "").rectified for name in names] == [True, True, False, False]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"k": np.zeros(9), "p": np.zeros(12)}, "calibrate"),
        ({"k": K * np.nan}, "calibrate"),
        ({"d": np.full(5, 0.1), "distortion_model": "omni"}, "distortion model 'omni'"),
        ({"d": np.full(5, 0.1), "distortion_model": "equidistant"}, "does not fit"),
        ({"d": np.full(5, np.nan)}, "does not fit"),
        ({"k": np.eye(3).ravel()}, "focal length of 1 pixels"),
        ({"k": K}, "calibration of this resolution"),
        ({"width": 0}, "1 to 8192"),
        ({"height": 8193}, "1 to 8192"),
    ],
)
def test_refusals(changes, cause):
    with pytest.raises(InputError, match=f"/info .*{cause}"):
        camera_from_info(camera_info(**changes), "/info", rectified=False)
