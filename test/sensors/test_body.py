import numpy as np
import PIL.Image
import pytest

from bev_perception.benchmark.stand_ins import made_frame
from bev_perception.bevdet.views.framing import Framing
from bev_perception.errors import PerceptionError
from bev_perception.sensors.body import Body
from bev_perception.sensors.settings import RigSettings
from bev_perception.validation import validated
from test.mountings import SMALL_CONFIG

KEPT = np.indices((36, 64))[0] < 24


def body(**parameters):
    return Body(validated(RigSettings, parameters, "parameters"), 1)


@pytest.mark.parametrize(
    "outline",
    [
        [2, 1, 2, -1, -1, -1, 0, 0, -1, 1],
        [[2, 1], [2, -1], [-1, -1], [0, 0], [-1, 1]],
        "[ [2.0, 1.0], [2.0, -1.0],\n [-1,-1], [0, 0], [-1, 1] ]",
    ],
)
def test_an_outline_as_people_type_it(outline):
    points = np.array([[1, 0, 9], [-0.5, 0, 0], [2.1, 0, 0], [-0.5, 0.8, 0]])
    assert body(body_outline=outline).covers(points).tolist() == [True, False, False, True]


@pytest.mark.parametrize("outline", [[1, 1, 2, 2], [0, 0, 1, 0, 1, 1, 5], "round", [np.nan] * 6])
def test_a_bad_outline_is_refused(outline):
    with pytest.raises(PerceptionError, match="body_outline"):
        body(body_outline=outline)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("grey.png", np.uint8(255 * KEPT)),
        ("ones.png", np.uint8(KEPT)),
        ("bits.png", KEPT),
        ("deep.png", np.uint16(65535 * KEPT)),
        ("colour.jpg", np.uint8(np.dstack([255 * KEPT] * 3))),
        ("layer.png", np.uint8(np.dstack([0 * KEPT] * 3 + [255 * ~KEPT]))),
    ],
)
def test_a_mask_as_people_save_it(tmp_path, name, pixels):
    PIL.Image.fromarray(pixels).save(tmp_path / name)
    [view] = body(body_masks=str(tmp_path / name)).masked(made_frame(0, [(64, 36)])).views
    np.testing.assert_array_equal(view.mask, KEPT)


def test_bad_masks_are_refused(tmp_path):
    for name, pixels in (("black.png", 0 * KEPT), ("good.png", KEPT)):
        PIL.Image.fromarray(np.uint8(pixels)).save(tmp_path / name)
    (tmp_path / "text.png").write_text("no image")
    for names, cause in (
        (["absent.png"], "absent.png cannot be read"),
        (["text.png"], "text.png cannot be read"),
        (["black.png"], "all black"),
        (["good.png"] * 2, "2 files for 1 cameras"),
    ):
        with pytest.raises(PerceptionError, match=cause):
            body(body_masks=[str(tmp_path / name) for name in names])
    frame = body(body_masks=str(tmp_path / "good.png")).masked(made_frame(0, [(320, 180)]))
    with pytest.raises(PerceptionError, match="its mask is 64x36, but its images are 320x180"):
        Framing(SMALL_CONFIG, 1).views(frame.present)
