from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bev_perception.benchmark.stand_ins import jpeg, texture
from bev_perception.compute.program import Program
from bev_perception.errors import ImageError, InputError
from bev_perception.instances.bench.agreement import recovered_in_2d
from bev_perception.instances.bench.solov2_baseline import SoloBaseline
from bev_perception.instances.detector import InstanceDetector
from bev_perception.sensors.image import CompressedImage, RawImage
from test import small_models

SIZE = 160, 90
IMAGES = [RawImage(texture(SIZE, seed)) for seed in range(4)] + [
    RawImage(np.zeros((90, 160, 3), "u1"))
]


@pytest.fixture(scope="module")
def load(engine, small_model):
    @cache
    def detector(name, cameras=1, **options):
        return InstanceDetector.load(
            small_model(name), cameras, engine, precision="fp32", **options
        )

    return detector


def assert_same(a, b):
    assert len(a) == len(b)
    assert recovered_in_2d(a, b, 1e-4) == recovered_in_2d(b, a, 1e-4) == 1
    assert a.ids is None or ((a.ids > 0) != (b.ids > 0)).mean() < 1e-3


@settings(max_examples=5)
@given(order=st.lists(st.integers(0, 4), min_size=1, max_size=3), batch=st.sampled_from([3, 4]))
@pytest.mark.parametrize("proposals", [1, 50, 300, 1000, None])
def test_a_result_depends_on_neither_batch_nor_place_nor_neighbours(load, proposals, order, batch):
    detector = load("faster_rcnn", proposals=proposals) if proposals else load("solov2")
    together = detector.detect_batch([IMAGES[index] for index in order], batch, 0.05)
    for index, found in zip(order, together, strict=True):
        # All anchors tie in the black image, and cuDNN's rounding depends on the batch's size.
        if index < 4 or not detector.engine.gpu:
            assert_same(found, detector.detect([IMAGES[index]], 0.05)[0])
        assert len(found) or index == 4


@pytest.mark.parametrize("name", small_models.INSTANCE_CONFIGS)
def test_cameras_of_any_sizes_and_kinds_keep_their_order(load, name):
    tall, thin = texture((75, 131), 9), texture((300, 4), 9)
    images = [
        IMAGES[0],
        CompressedImage(jpeg(tall), (75, 131)),
        IMAGES[1],
        RawImage(thin),
        IMAGES[2],
    ]
    for image, found in zip(images, load(name, 3).detect(images, 0.05), strict=True):
        assert_same(found, load(name).detect([image], 0.05)[0])
        assert found.ids is None or found.ids.shape == image.size[::-1]
        assert (found.array[:, :4] >= 0).all()
        assert (found.array[:, 2:4] <= np.add(image.size, 1e-3)).all()
    with pytest.raises(ImageError) as raised:
        load(name, 3).detect([*images[:2], CompressedImage(b"\xff\xd8 text", SIZE)])
    assert raised.value.camera == 2


@pytest.mark.parametrize("name", small_models.INSTANCE_CONFIGS)
def test_the_threshold_only_cuts_the_list(load, name):
    [many], [none] = (load(name).detect(IMAGES[:1], threshold) for threshold in (0.05, 1))
    [few] = load(name).detect(IMAGES[:1], many.array[4:6, 4].mean())
    np.testing.assert_array_equal(few.array, many.array[:5])
    assert list(none) == []
    assert none.ids is None or not none.ids.any()


def test_floats_are_converted(load):
    pixels = IMAGES[0].pixels
    forms = (
        pixels,
        pixels.astype(float),
        pixels / 255,
        (pixels / 255).astype("f4"),
        pixels.astype(int),
    )
    first, *others = load("solov2").detect([*map(RawImage, forms)], 0.05)
    assert len(first) > 5
    for other in others:
        np.testing.assert_array_equal(other.array, first.array)
    with pytest.raises(InputError, match="between 0 and 255"):
        RawImage(pixels * np.nan)


@pytest.mark.parametrize("decay", ["gaussian", "linear"])
@pytest.mark.parametrize("size", [SIZE, (70, 99)], ids=str)
def test_solov2_equals_plain_pytorch(load, decay, size):
    detector = load("solov2", matrix_nms=decay, keep_masks=True)
    [found] = detector.detect([RawImage(texture(size, 1))], 0.05)
    bgr = Program.read(detector.programs_for(size, 1)[1].tensors["images"])
    baseline = SoloBaseline(small_models.network("solov2"), "cpu", False, decay == "linear")
    inputs, cropped = (
        torch.tensor(bgr).flip(3).permute(0, 3, 1, 2),
        detector.config.crop(size).resized_size,
    )
    [expected] = baseline.from_inputs(inputs, cropped[::-1], size[::-1], 0.05)
    assert len(found) > 5
    assert_same(found, expected)
    assert (found.ids != expected.ids).mean() < 0.01
    assert (found.mask(1) == (found.ids == 1)).all()
