"""Calibrations that cannot be true are refused, and unusual ones that can are not."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bev_perception.errors import SetupError
from bev_perception.sensors.cameras.camera_feed import CameraFeed
from bev_perception.sensors.topics import CameraTopics
from test.drives import camera_info, roi

SIZE = 1280, 720


def matrices(focal, centre_x, centre_y):
    k = np.array([[focal, 0, centre_x], [0, focal, centre_y], [0, 0, 1.0]])
    return {"k": k.ravel(), "p": (k @ np.eye(3, 4)).ravel()}


def read(stated=None, **changes):
    feed = CameraFeed(CameraTopics("/image_raw", "/info", stated_rectified=stated))
    feed.add_info(camera_info(size=SIZE, **matrices(900, 640, 360) | changes))
    return feed.camera(0)


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize(
    "calibrated", [(320, 240), (640, 480), (960, 540), (1024, 576), (1600, 900), (1920, 1080)]
)
def test_the_calibration_of_another_resolution_is_refused(calibrated, stated):
    width, height = calibrated
    with pytest.raises(SetupError, match="calibration of this resolution"):
        read(stated, **matrices(0.8 * width, width / 2, height / 2))


@pytest.mark.parametrize("centre", [(690, 400), (650, 40), (630, 600), (450, 360), (660, -30)])
def test_lenses_off_centre_and_cropped_images_are_accepted(centre):
    assert tuple(read(**matrices(900, *centre)).intrinsics[:2, 2]) == centre


def test_eyes_that_converge_are_accepted():
    r = Rotation.from_euler("y", 0.35).as_matrix()
    assert read(True, p=matrices(900, 310, 360)["p"], r=r.ravel()).intrinsics[0, 2] == 310


@pytest.mark.parametrize("region", [(1, 0, 1280, 720), (0, 400, 640, 360), (8, 8, 0, 0)])
def test_a_region_outside_the_sensor_is_refused(region):
    with pytest.raises(SetupError, match="ROI that reaches"):
        read(roi=roi(*region))


def test_a_region_may_touch_the_corner_and_leave_the_centre_out():
    camera = read(roi=roi(880, 420, 400, 300), d=np.array([-0.2, 0.05, 0, 0, 0]))
    assert camera.intrinsics[:2, 2].tolist() == [-240, -60]


def test_the_user_must_say_which_holds_where_only_p_fits_raw_images():
    larger = {"k": matrices(1200, 715, 440)["k"], "d": np.array([-0.3, 0.1, 0, 0, 0])}
    with pytest.raises(SetupError, match="set rectified to true or false"):
        read(**larger)
    assert read(True, **larger).intrinsics[0].tolist() == [900, 0, 640]
    assert read(False, **larger).intrinsics[0].tolist() == [1200, 0, 715]


@pytest.mark.parametrize(
    ("model", "d"),
    [
        ("plumb_bob", [-1, 0, 0, 0, 0]),
        ("plumb_bob", [0.1, 0, 0, 0, -30]),
        ("plumb_bob", [0, 0, 0.6, 0, 0]),
        ("plumb_bob", [-1e300, 1e300, 0, 0, 0]),
        ("rational_polynomial", [0, 0, 0, 0, 0, 4, 0, 0]),
        ("equidistant", [-3, 0, 0, 0]),
    ],
)
def test_distortion_that_folds_the_picture_is_refused(model, d):
    with pytest.raises(SetupError, match="folds the picture"):
        read(distortion_model=model, d=np.array(d, float))


@pytest.mark.parametrize(
    ("focal", "model", "d"),
    [
        (900, "plumb_bob", [-0.37, 0.2, 0.001, 0.001, -0.07]),
        (900, "plumb_bob", [-0.3, 0, 0, 0, 0]),  # It folds only in the corners.
        (900, "plumb_bob", [0.26, -0.95, -0.005, 0.003, 1.16]),
        (600, "plumb_bob", [-0.3, 0.1, 0.002, -0.002, -0.015]),
        (610, "rational_polynomial", [0.5, -2.7, 0, 0, 1.6, 0.4, -2.5, 1.5]),
        (220, "equidistant", [-0.005, 0.04, -0.04, 0.007]),
    ],
)
def test_strong_but_sound_distortion_is_accepted(focal, model, d):
    assert read(**matrices(focal, 640, 360), distortion_model=model, d=np.array(d)).lens
