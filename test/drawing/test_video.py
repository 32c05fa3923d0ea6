import resource

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.drawing.video import video_writer
from bev_perception.errors import PerceptionError


@given(st.integers(16, 99), st.integers(16, 99), st.floats(0.5, 120))
def test_size_rate_and_colour_are_kept(tmp_path, width, height, rate):
    colour = 200, 40, 90
    with video_writer(tmp_path / "a.mp4", rate) as append:
        append(np.full((height, width, 3), colour, np.uint8))
        append(np.zeros((20, 30, 3), np.uint8))
    video = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == 2
    assert video.get(cv2.CAP_PROP_FPS) == pytest.approx(rate, abs=0.002)
    bgr = video.read()[1]
    assert bgr.shape == (height + height % 2, width + width % 2, 3)
    np.testing.assert_allclose(bgr[8, 8, ::-1].astype(int), colour, atol=5)


def test_a_write_that_fails_at_any_byte_is_an_error(tmp_path):
    def write():
        with video_writer(tmp_path / "a.mp4", 10) as append:
            for picture in np.random.default_rng(0).integers(0, 255, (3, 480, 640, 3), np.uint8):
                append(picture)

    write()
    size = (tmp_path / "a.mp4").stat().st_size
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (0, 100, size // 2, size - 500, size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                write()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def test_a_video_without_pictures_is_refused(tmp_path):
    with pytest.raises(PerceptionError, match="no picture"), video_writer(tmp_path / "a.mp4", 10):
        pass
