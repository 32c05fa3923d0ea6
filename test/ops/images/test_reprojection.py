import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bev_perception.benchmark.stand_ins import texture
from bev_perception.bevdet.views.framing import Framing
from bev_perception.compute.program import Program
from bev_perception.ops.images.preprocess import Preprocess
from bev_perception.sensors.cameras.camera_feed import CameraFeed
from bev_perception.sensors.frame import View
from bev_perception.sensors.topics import CameraTopics
from test.drives import camera_info
from test.encoders import ENCODERS
from test.mountings import SMALL_CONFIG, any_calibration, any_mounting
from test.ops.running import randoms

MEAN, STD = SMALL_CONFIG.bgr_mean, SMALL_CONFIG.bgr_std


def network_input(gpu, frames):
    """What the last of these frames of views comes to, in levels above the mean."""
    program = Program(gpu)
    places = 1 + max(max(views) for views in frames)
    preprocess = Preprocess(program, places, SMALL_CONFIG.input_size, MEAN, STD, reprojects=True)
    program.prepare()
    for views in frames:
        cuts = {place: (view.source.image, view.cut) for place, view in views.items()}
        preprocess.load(preprocess.upload(cuts))
        program.run()
    return program.read(preprocess.output) * STD


def any_view(random, encoding, masked):
    size = tuple(2 * int(side) for side in random.integers((80, 60), (400, 300)))
    feed = CameraFeed(CameraTopics("/image", "/info"))
    feed.add_info(camera_info(size=size, **any_calibration(random, size)))
    camera = feed.camera(0)
    image = feed.image(ENCODERS[encoding](texture(size, int(random.integers(99)))), camera)
    mask = np.uint8(texture(size, 1)[..., 0] > 90) if masked else None
    return View(image, camera.intrinsics, any_mounting(random), mask)


@pytest.mark.gpu
@given(random=randoms, encoding=st.sampled_from(list(ENCODERS)), masked=st.booleans())
@settings(max_examples=120)
def test_kernel_equals_numpy(gpu, random, encoding, masked):
    framing = Framing(SMALL_CONFIG, 2)
    # An earlier frame of other cameras must leave nothing behind.
    frames = [
        framing.views(
            {camera: any_view(random, encoding, with_mask) for camera in range(2)},
            allow_untrained_rig=True,
        )
        for with_mask in (not masked, masked)
    ]
    errors = abs(network_input(gpu, frames) - network_input(None, frames))
    # NumPy's form rounds twice, and a sample on the edge of what is seen can fall either way.
    assert np.quantile(errors, 0.999) < (4.5 if "jpeg" in encoding else 2)


@given(randoms)
@settings(max_examples=8)
def test_what_a_mask_hides_gets_the_mean_colour(device, random):
    view = any_view(random, "rgb8", masked=False)
    hidden = View(
        view.image, view.intrinsics, view.base_from_camera, np.zeros(view.image.size[::-1], "u1")
    )
    open_, masked = (
        network_input(device, [Framing(SMALL_CONFIG, 1).views({0: each}, allow_untrained_rig=True)])
        for each in (view, hidden)
    )
    assert abs(masked).max() < 0.51 < 30 < abs(open_).max()
