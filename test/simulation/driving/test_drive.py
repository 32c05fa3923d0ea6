import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bev_perception.messages.typestore import serialised
from bev_perception.ops.bev.rotated_nms import intersection_area
from bev_perception.results.boxes.messages import read_detected_objects
from bev_perception.sensors.cameras.camera import camera_from_info
from bev_perception.sensors.cameras.projection import Projection
from bev_perception.sensors.stamps import stamp_ns
from bev_perception.sensors.transforms import heading, inverse, moved
from bev_perception.simulation.driving.cameras import simulated_cameras
from bev_perception.simulation.driving.drive import START_NS
from bev_perception.simulation.driving.photograph import Photographer
from bev_perception.simulation.driving.renderer import Renderer
from bev_perception.simulation.driving.settings import DriveSettings
from bev_perception.simulation.driving.world import Actor, World
from test.drives import camera_info
from test.mountings import any_calibration, any_mounting
from test.ops.running import randoms
from test.simulated import messages, simulated_bag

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


def staged_scene(poses, velocity=0, projection=None, pose=None):
    """What a camera, by default the front one, sees of a truck and a cone at these x, y and yaw."""
    drive = DriveSettings(seconds=1)
    world = World(drive)
    world.actors = [
        Actor("truck", np.array([7, 2.4, 2.9]), np.full((2, 3), 99)),
        Actor("traffic_cone", np.array([0.5, 0.5, 0.8]), np.full((2, 3), 99)),
    ]
    world.poses = lambda seconds: np.array(poses) + np.array([velocity * seconds, 0, 0])
    front = simulated_cameras(drive)[0]
    pose = front.base_from_camera if pose is None else pose
    return Photographer(Renderer(world, drive.seed)).take(0, projection or front.projection, pose)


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
    drive, point = DriveSettings(distortion=k1), np.array([0.5, 0.25, 1])
    still, coefficients = np.zeros(3), np.array(drive.distortion_coefficients, float)
    pixel = cv2.projectPoints(point, still, still, drive.intrinsics, coefficients)[0].ravel()
    ray = simulated_cameras(drive)[0].projection.rays(*pixel)
    np.testing.assert_allclose(drive.intrinsics @ ray / ray[2], drive.intrinsics @ point, atol=0.01)


@given(randoms)
@settings(max_examples=12)
def test_a_cone_shows_where_opencv_projects_it(random):
    size, pose = (480, 360), any_mounting(random)
    calibration = any_calibration(random, size)
    camera = camera_from_info(camera_info(size=size, **calibration), "/info", rectified=False)
    bearing = heading(pose) + random.uniform(-0.2, 0.2)
    place = pose[:2, 3] + 14 * np.array([np.cos(bearing), np.sin(bearing)])
    projection = Projection(size, camera.intrinsics, camera.lens)
    image, shown = staged_scene([(-900, 0, 0), (*place, 0)], projection=projection, pose=pose)
    model = cv2.fisheye if projection.equidistant else cv2
    low_in_cone, still = moved(inverse(pose), np.array([[[*place, 0.15]]])), np.zeros(3)
    pixel = model.projectPoints(low_in_cone, still, still, camera.intrinsics, calibration["d"])[0]
    red, green, blue = image[tuple(np.rint(pixel.ravel()[::-1]).astype(int))].astype(int)
    assert red > green + 20 > blue + 40
    assert shown[1] > 0


def test_the_body_dips_as_it_brakes_and_leans_out_of_bends():
    world = World(DriveSettings(speed=10, turn_radius=40, sway=0.4, body_pitch=1))
    up_in_base = np.degrees(world.odom_from_base(2)[2, :2])
    np.testing.assert_allclose(up_in_base, [-1, 0.4 * 10**2 / 40], atol=0.05)
    world = World(DriveSettings(seed=501, sway=1))
    places = [world.odom_from_base(seconds)[:2, 3] for seconds in (1.8, 2, 2.2)]
    braking = -np.diff(np.linalg.norm(np.diff(places, axis=0), axis=1))[0] / 0.2**2
    assert abs(braking) > 0.1
    assert -np.degrees(world.odom_from_base(2)[2, 0]) == pytest.approx(braking, abs=0.02)


def test_a_rig_is_read_from_a_bag(tmp_path):
    rig = {"cameras": 2, "fisheye": True, "distortion": -0.02, "pitch": (9, -3), "roll": 180}
    bag = simulated_bag(tmp_path / "bag", speed=15, rate=1, **rig, **SMALL)
    read, made = (
        simulated_cameras(DriveSettings(rig=str(bag))),
        simulated_cameras(DriveSettings(**rig, **SMALL)),
    )
    for actual, expected in zip(read, made, strict=True):
        assert (actual.name, actual.projection.lens) == (expected.name, expected.projection.lens)
        np.testing.assert_allclose(actual.base_from_camera, expected.base_from_camera, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"field_of_view": 150}, "needs fisheye"), ({"pitch": (1, 2)}, "one for each of the 6")],
)
def test_settings_that_do_not_fit_together_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        DriveSettings(**options)
