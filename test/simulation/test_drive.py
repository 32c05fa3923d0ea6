import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bev_perception.messages.boxes import read_detected_objects
from bev_perception.messages.typestore import serialised
from bev_perception.ops.rotated_nms import intersection_area
from bev_perception.sensors.stamps import stamp_ns
from bev_perception.simulation.drive import START_NS
from bev_perception.simulation.lens import Lens
from bev_perception.simulation.renderer import Renderer
from bev_perception.simulation.settings import DriveSettings
from bev_perception.simulation.world import Actor, World
from test.simulated import messages

SMALL = {"width": 160, "height": 90, "seconds": 1.5}


def test_a_seed_gives_the_same_bytes_and_another_seed_others():
    first, again, other = (
        [serialised(m) for _, _, m in messages(seed=seed, rate=1, **SMALL)] for seed in (1, 1, 2)
    )
    assert first == again != other


def test_exposures_are_staggered_and_the_rate_leaves_the_drive_alone():
    slow, fast = (
        {
            stamp_ns(m) - START_NS: m.data.tobytes()
            for _, topic, m in messages(rate=rate, cameras=3, **SMALL)
            if "image" in topic
        }
        for rate in (2, 6)
    )
    assert sorted(slow)[:4] == [0, 16_000_000, 32_000_000, 500_000_000]
    assert len(fast) == 3 * len(slow) == 27
    assert slow.items() <= fast.items()


@given(st.integers(0, 10**6), st.floats(0, 4))
@settings(max_examples=10)
def test_objects_never_overlap_and_velocities_are_their_motion(seed, time):
    world = World(DriveSettings(seed=seed, seconds=4))
    poses, halves = world.poses(time), np.array([actor.size[:2] / 2 for actor in world.actors])
    a, b = np.triu_indices(len(poses), 1)
    offset = ((poses[b] - poses[a])[:, :2] @ [1, 1j]) * np.exp(-1j * poses[a, 2])
    assert intersection_area(offset, poses[b, 2] - poses[a, 2], halves[a], halves[b]).max() < 1e-9
    moved = world.poses(time + 0.01) - world.poses(time - 0.01)
    np.testing.assert_allclose(world.velocities(time), moved[:, :2] / 0.02, atol=0.01)


def test_speed_and_turn_can_be_fixed():
    world = World(DriveSettings(speed=10, turn_radius=40))
    motion = np.linalg.solve(world.odom_from_base(1), world.odom_from_base(2))
    np.testing.assert_allclose(
        motion[:2, 3], [40 * np.sin(0.25), 40 * (1 - np.cos(0.25))], atol=0.01
    )


def staged_scene(poses, velocity=0):
    """What the front camera sees of a truck and a cone at these x, y and yaw."""
    drive = DriveSettings(seconds=1)
    world = World(drive)
    world.actors = [
        Actor("truck", np.array([7, 2.4, 2.9]), np.full((2, 3), 99)),
        Actor("traffic_cone", np.array([0.5, 0.5, 0.8]), np.full((2, 3), 99)),
    ]
    world.poses = lambda seconds: np.array(poses) + np.array([velocity * seconds, 0, 0])
    return Renderer(world, drive).render(0, drive.base_from_camera(0))


def test_nearer_things_hide_farther_ones():
    assert staged_scene([(12, 0, 0), (20, 0, 0)])[1][1] == 0
    # The cone is farther than the truck's centre, and yet in front of its side.
    beside, alone = (staged_scene([(x, 3, 0), (9, 1.4, 0)])[1][1] for x in (6, -50))
    assert beside == alone > 0


def test_looks_do_not_betray_speed():
    parked, moving = (staged_scene([(12, 0, 0), (8, 2, 0)], velocity)[0] for velocity in (0, 10))
    np.testing.assert_array_equal(parked, moving)


def test_labels_hold_moving_and_standing_objects():
    truth = [m for _, topic, m in messages(rate=1, seconds=2) if topic.endswith("objects")]
    assert {box.moving for box in read_detected_objects(truth[0])} == {True, False}


@pytest.mark.parametrize("k1", [-0.3, 0.2])
def test_distortion_is_that_of_the_camera_info(k1):
    drive = DriveSettings(distortion=k1)
    lens, point = Lens(drive), np.array([0.5, 0.25, 1])
    rows, columns = np.indices(lens.size[::-1], np.float32)
    sources = lens.distorted(np.dstack([columns, rows]))
    still, coefficients = np.zeros(3), np.array(drive.distortion_coefficients, float)
    pixel = cv2.projectPoints(point, still, still, drive.intrinsics, coefficients)[0].ravel()
    np.testing.assert_allclose(
        sources[round(pixel[1]), round(pixel[0])], (lens.intrinsics @ point)[:2], atol=1
    )
