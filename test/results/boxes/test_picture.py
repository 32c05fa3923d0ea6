from dataclasses import replace

import numpy as np
import pytest

from bev_perception.benchmark.stand_ins import made_frame
from bev_perception.results.boxes.detections import Box
from bev_perception.results.boxes.picture import picture
from bev_perception.sensors.image import RawImage

CAR = Box("car", 0.9, [12, 1, 0.75], [4, 2, 1.5], 0, [0, 8])


def dark_frame(cameras):
    frame, dark = (
        made_frame(0, [(64, 36)] * cameras),
        RawImage(np.zeros((36, 64, 1), np.uint8), (0, 0, 0)),
    )
    return replace(frame, views=[replace(view, image=dark) for view in frame.views])


def test_a_car_ahead_is_in_the_front_view_and_its_arrow_points_left():
    frame = dark_frame(6)
    drawn = (picture(frame, [CAR], [], 32) != picture(frame, [], [], 32)).any(axis=2)
    rows, columns = np.nonzero(drawn[:, : 3 * 448])
    assert (set(rows // 252), set(columns // 448)) == ({0}, {1})
    rows, columns = np.nonzero(drawn[40:, 3 * 448 :])
    assert rows.mean() + 40 == pytest.approx(252 - 12 * 252 / 32, abs=2)
    assert columns.min() == pytest.approx(252 - 9 * 252 / 32, abs=2)


@pytest.mark.parametrize(("cameras", "columns"), [(1, 1), (3, 2), (8, 4)])
def test_any_rig_and_a_box_round_the_camera(cameras, columns):
    around = CAR._replace(center=[1, 0, 1], size=[9, 9, 3], label="<new>", velocity=None)
    assert picture(dark_frame(cameras), [around], [CAR], 32).shape == (504, 448 * columns + 504, 3)
