import numpy as np

from bev_perception.benchmark.stand_ins import made_frame
from bev_perception.bevdet.geometry import RigGeometry, saved_from_current
from bev_perception.sensors.transforms import level_pose
from test.bevdet.cameras import network_views
from test.small_models import CONFIGS

CONFIG = CONFIGS["single"]  # From (-12, -20), 32 x 48 cells of 0.75 m, and a 160x64 input.


def test_the_last_feature_cell_looks_through_the_last_pixel():
    [view] = made_frame(0, [(640, 480)]).views
    [matrix] = RigGeometry(network_views({0: view}, CONFIG), CONFIG).cell_from_frustum()
    pixel = np.array([159, 63 + 56, 0]) / 0.25 + [0, 0, 1]
    point = view.base_from_camera @ [*(10 * np.linalg.solve(view.intrinsics, pixel)), 1]
    expected = (point[:3] - [-12, -20, -5]) / [0.75, 0.75, 8]
    np.testing.assert_allclose(matrix @ [9 * 10, 3 * 10, 10, 1], expected)


def test_a_spot_on_the_ground_is_found_in_the_saved_grid():
    before, now = level_pose(np.pi / 2, [100, 200, 0]), level_pose(np.pi, [100, 203, 0])
    # (94, 203) is 6 m ahead now. Before, it was 3 m ahead and 6 m to the left.
    cell = saved_from_current(CONFIG.grid, before, now) @ [18 / 0.75, 20 / 0.75, 1]
    np.testing.assert_allclose(cell, [15 / 0.75, 26 / 0.75])
