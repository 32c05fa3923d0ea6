import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.benchmark.stand_ins import base_from_camera
from bev_perception.bevdet.config import OFFICIAL, read_config
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.framing import crop_for
from bev_perception.bevdet.geometry import RigGeometry
from bev_perception.bevdet.trained_rig import NUSCENES_RIG, TrainedCamera
from bev_perception.engines.model_folder import DEMO_MODEL, ModelFolder
from bev_perception.ops.crop import Crop
from bev_perception.sensors.frame import View
from bev_perception.sensors.image import CompressedImage
from test.drives import Drive

CONFIG = OFFICIAL["bevdet-r50-4d-depth"]


def view(size, focal, centre):
    intrinsics = np.array([[focal, 0, centre[0]], [0, focal, centre[1]], [0, 0, 1]])
    return View(CompressedImage(b"", size), intrinsics, base_from_camera(0, 6))


@given(st.integers(200, 4000), st.floats(0.4, 1.5), st.floats(0.3, 2), st.floats(0.3, 0.7))
def test_any_camera_comes_to_look_like_one_of_training(width, aspect, focal, centre):
    size = width, round(width * aspect)
    own = view(size, focal * width, np.multiply(size, centre))
    seen = TrainedCamera.of(own, crop_for(own, CONFIG))
    assert min(map(seen.pixels_from, NUSCENES_RIG.cameras)) <= NUSCENES_RIG.tolerance


def test_the_depth_network_is_told_the_same_at_any_resolution():
    full, half = (view((1600 // n, 900 // n), 1260 / n, (810 / n, 480 / n)) for n in (1, 2))
    assert crop_for(full, CONFIG) == Crop.bottom((1600, 900), CONFIG.input_size)
    descriptors = RigGeometry([full, half], CONFIG).descriptors()
    np.testing.assert_allclose(
        descriptors[:, :10], [[1260, 1260, 810, 480, 0.44, 0, 0, 0, 0.44, -140]] * 2
    )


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
