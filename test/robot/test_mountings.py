"""Any mounting gives the boxes of the default rig, or is refused with its cause."""

import numpy as np
import PIL.Image
import pytest

from bev_perception.errors import PerceptionError
from test.drives import raw_image
from test.scenes import assert_near, scene, with_cameras

RIGS = {
    "tilted": {"pitch": (12, -12, 5, 0, -6, 8), "roll": (3, 180, -12, 0, 175, 8)},
    "fisheyes": {"cameras": 4, "fisheye": True, "field_of_view": 190, "width": 960, "height": 540},
    "low": {"camera_height": 0.9},
    "high": {"camera_height": 3},
    "pitch that TF lacks": {"pitch_error": 1},
}


@pytest.mark.parametrize("rig", RIGS)
def test_the_boxes_of_the_default_rig(clean, replay, rig):
    assert_near(clean[-1], replay(scene(**RIGS[rig]))[-1], 0.4, 0.5)


def test_odometry_levels_a_pitched_body(clean, replay):
    # The model has learned to bear a degree by itself, and so only more shows the correction.
    entries, level = (
        scene(body_pitch=2.4),
        [box._replace(center=box.center[:2]) for box in clean[-1]],
    )
    corrected, ignored = (
        [box._replace(center=box.center[:2]) for box in replay(entries, body_tilt=tilt)[-1]]
        for tilt in (True, False)
    )
    assert_near(level, corrected, 0.2, np.inf)
    with pytest.raises(AssertionError):
        assert_near(level, ignored, 0.2, np.inf)


def test_a_rig_outside_the_models_range_is_refused_unless_it_is_allowed(replay):
    cause = "/cam_back/image_raw/compressed: the camera is 5.00 m above the ground, and the model"
    with pytest.raises(PerceptionError, match=rf"{cause} serves 0\.38 to 3\.31 m.*train"):
        replay(scene(), base_height=3.2)
    assert len(replay(scene(), base_height=3.2, allow_untrained_rig=True)) == 2


def test_a_camera_under_the_ground_is_always_refused(replay):
    with pytest.raises(PerceptionError, match=r"0\.20 m under the ground: set base_height"):
        replay(scene(), base_height=-2, allow_untrained_rig=True)


def test_no_box_is_reported_within_the_outline(clean, replay):
    x, y, _ = next(iter(clean[-1])).center
    outline = f"[[{x - 1}, {y - 1}], [{x + 1}, {y - 1}], [{x}, {y + 1}]]"
    found = replay(scene(), body_outline=outline)[-1]
    np.testing.assert_array_equal(found.array, clean[-1].array[1:])


def test_what_a_mask_hides_cannot_change_the_boxes(clean, replay, tmp_path):
    mask = np.full((360, 640), 255, np.uint8)
    mask[300:] = 0
    PIL.Image.fromarray(mask).save(tmp_path / "mask.png")
    masks = [str(tmp_path / "mask.png")] * 5 + [""]

    def with_body(shade):
        def paint(rgb, camera):
            body = (np.arange(360) > 301)[:, None, None] & bool(masks[camera])
            return raw_image(np.where(body, shade, rgb).astype(np.uint8), "rgb8")

        return replay(with_cameras(scene(), paint), body_masks=masks)[-1]

    dark, bright = with_body(0), with_body(255)
    np.testing.assert_array_equal(dark.array, bright.array)
    assert_near(clean[-1], dark, 0.4, 0.5)
