"""What P alone says of a camera."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bev_perception.errors import SetupError
from bev_perception.sensors.cameras.camera import camera_from_info
from bev_perception.sensors.transforms import inverse, moved
from test.drives import camera_info, roi

SIZE = 640, 480
K = np.array([[500.0, 0, 322], [0, 505, 236], [0, 0, 1]])


def projection(offset):
    return K @ np.column_stack([np.eye(3), np.negative(offset)])


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("rectified", [True, False])
def test_a_point_is_seen_where_p_and_r_put_it_after_cropping_and_binning(seed, rectified):
    random = np.random.default_rng(seed)
    p = projection(random.uniform(-0.6, 0.6, 3) * [1, 1, 0])
    r = Rotation.from_rotvec(random.normal(0, 0.02, 3)).as_matrix()
    window = {"roi": roi(20, 40, 600, 400), "binning_x": 2, "binning_y": 4}
    info = camera_info(size=SIZE, k=np.zeros(9), p=p.ravel(), r=r.ravel(), **window)
    camera = camera_from_info(info, "/info", rectified=rectified)

    point = random.uniform([-2, -2, 3], [2, 2, 9])
    on_sensor = p @ [*r @ point, 1]
    seen = camera.intrinsics @ moved(inverse(camera.optical_from_image), point)
    expected = (on_sensor[:2] / on_sensor[2] - [20, 40]) / [2, 4]
    np.testing.assert_allclose(seen[:2] / seen[2], expected)


def test_the_raw_images_of_a_second_eye_have_its_offset_too():
    info = camera_info(size=SIZE, k=K.ravel(), p=projection([0.12, 0, 0]).ravel())
    camera = camera_from_info(info, "/info", rectified=False)
    np.testing.assert_allclose(camera.optical_from_image[:3, 3], [0.12, 0, 0])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"k": np.zeros(9), "d": np.full(5, 0.1)}, "no valid focal length"),
        ({"k": np.zeros(9), "distortion_model": "equidistant"}, "no valid focal length"),
        ({"p": projection([120, 0, 0]).ravel()}, "baseline of 120 m"),
    ],
)
def test_refusals(changes, cause):
    with pytest.raises(SetupError, match=cause):
        camera_from_info(camera_info(size=SIZE, **changes), "/info", rectified=False)
