"""Cameras as they really come give the boxes of clean input."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bev_perception.errors import PerceptionError
from bev_perception.simulation.driving.settings import DriveSettings
from test.drives import compressed_image, raw_image, roi
from test.encoders import ENCODERS, LENSES
from test.scenes import assert_equal, assert_near, scene, sweep, true_boxes, with_cameras

K = DriveSettings().intrinsics
WIDE = {"width": 1280, "height": 720, "field_of_view": 106.9}
"""The focal length of the default rig, and room around its picture."""


def encoded_as(names):
    return with_cameras(scene(), lambda rgb, camera: ENCODERS[names[camera]](rgb))


def test_lossless_encodings(clean, replay):
    assert_equal(clean, replay(encoded_as(["rgb8", "bgr8", "8UC3", "rgba8", "bgra8", "png"])), 0.1)


@pytest.mark.parametrize(
    "names",
    [
        ["bayer_rggb8", "bayer_bggr8", "bayer_gbrg8", "bayer_grbg8", "bayer16", "bayer in png"],
        ["uyvy", "yuyv", "nv21", "nv12", "yuv422", "jpeg"],
    ],
)
def test_subsampled_encodings(clean, replay, names):
    assert_near(clean[-1], replay(encoded_as(names))[-1])


def test_mono8_is_the_grey_picture(replay):
    grey = with_cameras(scene(), lambda rgb, _: raw_image(rgb[..., [1, 1, 1]], "rgb8"))
    assert_equal(replay(grey), replay(encoded_as(["mono8"] * 6)))


def resampled(rays_of_pixels):
    """The wide pictures, as a 640x360 camera sees them whose pixels have these rays."""
    pixels = np.stack(np.meshgrid(np.arange(640.0), np.arange(360.0)), -1).reshape(-1, 1, 2)
    wide = DriveSettings(**WIDE).intrinsics
    rays = rays_of_pixels(pixels).reshape(360, 640, 2)
    sources = np.float32(rays * wide[0, 0] + wide[:2, 2])
    return lambda rgb, _: raw_image(
        cv2.remap(rgb, *sources.transpose(2, 0, 1), cv2.INTER_CUBIC), "rgb8"
    )


@pytest.mark.parametrize(
    "lens", [LENSES[1], LENSES[3], LENSES[4]], ids=lambda lens: lens["distortion_model"]
)
def test_raw_images_are_undistorted(clean, replay, lens):
    model = cv2.fisheye if lens["distortion_model"] == "equidistant" else cv2
    image = resampled(lambda pixels: model.undistortPoints(pixels, K, lens["d"]))

    def drive(**calibration):
        def info(message, _):
            return replace(message, width=640, height=360, k=K.ravel(), **calibration)

        return replay(with_cameras(scene(**WIDE), image, info))[-1]

    assert_near(clean[-1], drive(**lens))
    with pytest.raises(AssertionError):
        assert_near(clean[-1], drive())


def test_rectified_images_follow_p_and_r(clean, replay):
    rectified_from_optical = Rotation.from_euler("y", 0.1).as_matrix()

    def rays(pixels):
        turned = (
            cv2.convertPointsToHomogeneous(pixels)[:, 0]
            @ np.linalg.inv(K).T
            @ rectified_from_optical
        )
        return turned[:, :2] / turned[:, 2:]

    def info(message, _):
        p = np.column_stack([K, [0, 0, 0]]).ravel()
        return replace(
            message, width=640, height=360, p=p, r=rectified_from_optical.ravel(), **LENSES[1]
        )

    drive = with_cameras(scene(**WIDE), resampled(rays), info, "image_rect_color")
    assert_near(clean[-1], replay(drive)[-1], 0.25, 0.3)


def test_binning_and_roi(clean, replay):
    def info(message, _):
        sensor = {"width": 1280, "height": 720, "k": (K * [[2], [2], [1]]).ravel()}
        return replace(message, binning_x=2, binning_y=2, roi=roi(40, 200, 1200, 520), **sensor)

    def cut(rgb, _):
        return raw_image(rgb[100:, 20:620], "rgb8")

    assert_near(clean[-1], replay(with_cameras(scene(), cut, info))[-1])


def test_cameras_of_different_sizes_and_fields_of_view(clean, replay):
    margins = [(0, 0), (320, 180), (320, 120), (160, 0), (200, 250), (300, 170)]

    def window(camera):
        (left, top), wide = margins[camera], DriveSettings(**WIDE).intrinsics
        wide[:2, 2] -= left, top
        return wide, np.s_[top : 720 - min(top, 180), left : 1280 - left]

    def info(message, camera):
        k, (rows, columns) = window(camera)
        return replace(
            message, k=k.ravel(), width=columns.stop - columns.start, height=rows.stop - rows.start
        )

    drive = with_cameras(scene(**WIDE), lambda rgb, c: raw_image(rgb[window(c)[1]], "rgb8"), info)
    assert_near(clean[-1], replay(drive)[-1])


@pytest.mark.parametrize("cameras", [1, 2, 8])
def test_any_number_of_cameras(replay, cameras):
    entries = scene(cameras=cameras, seed=2)
    found = replay(entries)[-1]
    assert_near(true_boxes(entries)[found.stamp_ns], found, 0.4, 0.5)


def test_calibration_sent_once_or_changed_while_running(clean, replay):
    def in_sweep(index, entries):
        return [entry for entry in entries if "/cam_" in entry[1] and sweep(entry[2]) == index]

    rest = [entry for entry in scene() if "/cam_" not in entry[1]]
    once = [entry for entry in scene() if "camera_info" not in entry[1] or sweep(entry[2]) == 0]
    assert_equal(clean, replay(once))
    # The poses come so late that the first set is still waiting when the calibration changes.
    late = [(time + 7 * 10**8, *entry) for time, *entry in rest]
    changed = replay(late + in_sweep(0, scene()) + in_sweep(1, scene(width=960, height=540)))
    np.testing.assert_array_equal(changed[0].array, clean[0].array)
    assert_near(clean[-1], changed[-1])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"k": np.zeros(9), "p": np.zeros(12)},
            "/cam_back/camera_info holds no valid focal length: calibrate",
        ),
        ({"width": 700}, "/cam_back/image_raw/compressed carries 640x360 images.*700x360"),
        ({"width": 9000}, "/cam_back/camera_info .* 1 to 8192 pixels"),
    ],
)
def test_a_bad_calibration_is_refused(replay, changes, cause):
    def info(message, camera):
        return replace(message, **changes) if camera == 3 else message

    with pytest.raises(PerceptionError, match=cause):
        replay(with_cameras(scene(), info=info))


@pytest.mark.parametrize("fault", ["dies", "sends rubbish"])
def test_the_others_go_on_without_a_camera_and_it_comes_back(replay, caplog, fault):
    entries = scene(seconds=3.5)
    lost = [e for e in entries if "/cam_back/image" in e[1] and sweep(e[2]) in (2, 3, 4)]
    rubbish = [
        (t, topic, replace(compressed_image(b"junk"), header=m.header)) for t, topic, m in lost
    ]
    kept = [entry for entry in entries if not any(entry is gone for gone in lost)]
    whole, results = replay(entries), replay(kept + rubbish * (fault == "sends rubbish"))

    assert [result.velocity_known for result in results] == [0, 1, 0, 1, 1, 0, 1]
    assert "/cam_back/image_raw/compressed sent" in caplog.text
    assert_equal(whole[6:], results[6:])

    def bearing(box):
        return abs(np.degrees(np.arctan2(box.center[1], box.center[0])))

    def only_behind(box):
        """The neighbours see up to 154°, and a box that reaches into that is rightly found."""
        half_angle = np.degrees(np.hypot(*box.size[:2]) / 2 / np.hypot(*box.center[:2]))
        return bearing(box) - half_angle > 154

    assert any(map(only_behind, whole[4]))
    assert not any(only_behind(box) for result in results[2:5] for box in result)
    assert_near([box for box in whole[4] if bearing(box) < 140], results[4])
