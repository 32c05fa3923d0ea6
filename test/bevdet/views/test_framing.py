import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings

from bev_perception.bevdet.config import OFFICIAL, read_config
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.geometry import RigGeometry, input_from_feature
from bev_perception.bevdet.training.learned_rig import rig_to_learn
from bev_perception.bevdet.training.recipe import COMPACT
from bev_perception.bevdet.views.framing import Framing, view_images
from bev_perception.bevdet.views.trained_rig import NUSCENES_RIG, TrainedCamera, TrainedRig
from bev_perception.bevdet.views.view_plan import plan_views
from bev_perception.engines.model_folder import DEMO_MODEL, ModelFolder
from bev_perception.errors import ImageError
from bev_perception.ops.images.crop import Crop
from bev_perception.sensors.cameras.camera import camera_from_info
from bev_perception.sensors.cameras.lens import Lens
from bev_perception.sensors.frame import View
from bev_perception.sensors.image import DistortedImage, RawImage
from bev_perception.sensors.transforms import heading, inverse, moved, pitched_down
from test.bevdet.cameras import network_views, view
from test.drives import Drive, camera_info
from test.mountings import any_calibration, any_mounting
from test.ops.running import randoms

CONFIG = OFFICIAL["bevdet-r50-4d-depth"]
TILTED_RIG = TrainedRig(cameras=(TrainedCamera((400, 410), (250, 70), 1.2, (0.05, -0.99, -0.1)),))
CONFIGS = [CONFIG, COMPACT, COMPACT.model_copy(update={"rig": TILTED_RIG})]
SIZE = 960, 720


def any_view(random):
    """A black picture, and OpenCV's own projection into it."""
    calibration = any_calibration(random, SIZE)
    camera = camera_from_info(camera_info(size=SIZE, **calibration), "/info", rectified=False)
    raw, pose = RawImage(np.zeros((*SIZE[::-1], 3), np.uint8)), any_mounting(random)
    model = cv2.fisheye if calibration["distortion_model"] == "equidistant" else cv2

    def project(point):
        in_camera, still = moved(inverse(pose), point).reshape(1, 1, 3), np.zeros(3)
        arguments = in_camera, still, still, camera.intrinsics, calibration["d"]
        return model.projectPoints(*arguments)[0].ravel()

    image = DistortedImage(raw, camera.lens) if camera.lens else raw
    return View(image, camera.intrinsics, pose), raw.pixels, project


def lifted(framed, config, pixel, target):
    """The fractional cell of that pixel of a view, at the depth that comes nearest to a cell."""
    [matrix] = RigGeometry([framed], config).cell_from_frustum()
    ray = matrix[:, :3] @ np.linalg.solve(input_from_feature(config), [*pixel, 1])
    depth = (target[:2] - matrix[:2, 3]) @ ray[:2] / (ray[:2] @ ray[:2])
    return matrix[:, 3] + depth * ray


@given(randoms)
@settings(max_examples=60)
def test_a_point_lands_on_its_own_cell_for_any_lens_mounting_and_split(random):
    config = CONFIGS[random.integers(len(CONFIGS))]
    camera, pixels, project = any_view(random)
    plan, pose = plan_views(camera, config), camera.base_from_camera
    # OpenCV cannot project what lies behind a fisheye's lens.
    bearing = heading(pose) + np.clip(
        0.85 * random.uniform(plan.field.right, plan.field.left), -1.3, 1.3
    )
    distance = random.uniform(22, 30)
    point = np.append(pose[:2, 3] + distance * np.array([np.cos(bearing), np.sin(bearing)]), 0)
    point[2] = random.uniform(0, pose[2, 3])
    column, row = project(point)
    rows, columns = np.indices(SIZE[::-1])
    pixels[...] = 255 * np.exp(-((columns - column) ** 2 + (rows - row) ** 2) / 6)[..., None]

    views, cell = network_views({0: camera}, config), config.grid.cell_from_base @ [*point, 1]
    dark = config.model_copy(update={"bgr_mean": (0, 0, 0)})
    landed = []
    for framed, image in zip(views, view_images(views, dark), strict=True):
        spot = image[..., 0].astype(float)
        if spot.any() and not (spot[[0, -1]].any() or spot[:, [0, -1]].any()):
            centre = [(spot * each).sum() / spot.sum() for each in np.indices(spot.shape)[::-1]]
            landed.append(lifted(framed, config, centre, cell))
    assert landed
    for place in landed:
        np.testing.assert_allclose(place[:2], cell[:2], atol=0.1)


@given(randoms)
def test_the_ground_is_in_the_rows_where_the_trained_camera_saw_it(random):
    config, (camera, _, project) = CONFIGS[random.integers(len(CONFIGS))], any_view(random)
    framed = max(network_views({0: camera}, config), key=lambda v: v.cut.camera_from_level[2, 2])
    trained = plan_views(camera, config).trained
    [matrix] = RigGeometry([framed], config).base_from_frustum()
    pixel = np.add(trained.principal_point, random.uniform((-50, 30), (50, 60)))
    ray = matrix[:3, :3] @ np.linalg.solve(input_from_feature(config), [*pixel, 1])
    _, down, _ = trained.level_from_pixel @ [*pixel, 1]
    point = matrix[:3, 3] + trained.height / down * ray
    assert point[2] == pytest.approx(0, abs=1e-9)
    np.testing.assert_allclose(framed.cut.sources(*pixel)[:2], project(point), atol=1e-6)


@given(randoms)
def test_views_cover_the_field_and_read_only_the_rows_that_are_uploaded(random):
    config, (camera, _, _) = CONFIGS[random.integers(len(CONFIGS))], any_view(random)
    plan = plan_views(camera, config)
    assert plan.share_in_use > 0.95
    assert len(plan.yaws) <= (plan.field.left - plan.field.right) / np.radians(64) + 1
    swayed = pitched_down(camera.base_from_camera, np.radians(random.choice([-0.99, 0, 0.99])))
    camera = replace(camera, base_from_camera=swayed)
    assert plan.holds_for(camera)
    rows, columns = np.indices(config.input_size[::-1])
    for reprojection, _ in plan.reprojections(camera):
        _, reached, seen = reprojection.sources(columns, rows)
        reached = reached[seen].clip(0, SIZE[1] - 1)
        assert reprojection.rows[0] <= reached.min() <= reached.max() <= reprojection.rows[1] - 1


def test_a_camera_like_a_trained_one_keeps_its_crop_at_any_resolution():
    full, half = (
        view((1600 // n, 900 // n), 1260 / n, (810 / n, 480 / n), pitch=1) for n in (1, 2)
    )
    views = network_views({0: full, 1: half}, CONFIG)
    assert views[0].cut == Crop.bottom((1600, 900), CONFIG.input_size)
    descriptors = RigGeometry(views, CONFIG).descriptors()
    np.testing.assert_allclose(
        descriptors[:, :10], [[1260, 1260, 810, 480, 0.44, 0, 0, 0, 0.44, -140]] * 2
    )


@pytest.mark.parametrize(("k1", "plain"), [(-0.1, True), (0.1, False)])
def test_a_lens_that_would_leave_black_borders_is_reprojected(k1, plain):
    camera = view()
    lens = Lens(camera.image.size, tuple(camera.intrinsics.flat), (k1, *[0] * 13))
    camera = replace(camera, image=DistortedImage(camera.image, lens))
    assert plan_views(camera, CONFIG).is_plain(camera) == plain


def test_the_depth_network_is_told_of_a_camera_that_it_knows():
    views = network_views({0: view(focal=1100, height=2, pitch=9)}, CONFIG)
    for descriptor in RigGeometry(views, CONFIG).descriptors():
        np.testing.assert_allclose(descriptor[:4], np.array([556, 556, 360, 70 + 140]) / 0.44)
        np.testing.assert_allclose(descriptor[-4:], [0, -1, 0, 1.54], atol=1e-9)


@pytest.mark.parametrize(
    ("camera", "cause"),
    [
        (view(height=1.1), "1.10 m above the ground, and the model serves 1.16 to 2.16 m"),
        (view(height=2.2), "2.20 m above the ground.*set base_height.*`bev-perception train`"),
        (view((160, 90), 126, (81, 48)), "focal length is 126 pixels, and the model needs 250"),
        (view(pitch=25), "does not see the horizon"),
        (view(pitch=-17), "sees too little of the ground"),
    ],
)
def test_a_camera_outside_the_range_is_refused_unless_it_is_allowed(camera, cause):
    with pytest.raises(ImageError, match=cause) as raised:
        Framing(CONFIG, 2).views({0: view(), 1: camera})
    assert raised.value.camera == 1
    assert Framing(CONFIG, 2).views({1: camera}, allow_untrained_rig=True)


@pytest.mark.parametrize(
    ("name", "rig"), [("bevdet-r50-4d", NUSCENES_RIG), ("mine, fine-tuned", None)]
)
def test_a_folder_that_names_no_rig_opens(tmp_path, name, rig):
    file = shutil.copytree(DEMO_MODEL, tmp_path / "model") / "model.json"
    metadata = json.loads(file.read_text()) | {"name": name}
    del metadata["config"]["rig"]
    file.write_text(json.dumps(metadata))
    expected = read_config(ModelFolder("demo")).model_copy(update={"rig": rig})
    detector = Detector.load(file.parent, 3, "onnxruntime")
    assert detector.config == expected
    assert len(detector.detect(next(Drive().frames()), 0))


def test_a_rig_that_names_no_range_serves_the_heights_that_stretching_reaches():
    stored = {"focal": [379.5, 379.5], "principal_point": [255.6, 47.6], "height": 1.8}
    rig = TrainedRig.model_validate({"cameras": [stored | {"up": [0, -1, 0]}], "tolerance": 1})
    assert rig.served_heights(rig.cameras[0]) == pytest.approx((1.35, 2.52))


def test_a_model_whose_cameras_were_on_the_ground_is_refused_and_can_be_tuned():
    stored = {"focal": [379.5, 379.5], "principal_point": [255.6, 47.6], "height": 0}
    config = COMPACT.model_copy(update={"rig": TrainedRig.model_validate({"cameras": [stored]})})
    with pytest.raises(ImageError, match="fine-tune"):
        Framing(config, 1).views({0: view()})
    tuned = config.model_copy(update={"rig": rig_to_learn([view()], config)})
    assert plan_views(view(), tuned).trained.height == 1.5
