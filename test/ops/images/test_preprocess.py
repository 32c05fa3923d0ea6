import io

import numpy as np
import PIL.Image
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bev_perception.benchmark.stand_ins import jpeg, texture
from bev_perception.compute.program import Program
from bev_perception.errors import InputError
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.images.preprocess import Preprocess, preprocess_numpy
from bev_perception.sensors.cameras.camera_feed import CameraFeed
from bev_perception.sensors.image import CompressedImage, RawImage
from bev_perception.sensors.settings import MAX_CAMERAS
from bev_perception.sensors.topics import CameraTopics
from test import small_models
from test.drives import camera_info
from test.encoders import ENCODERS, LENSES
from test.ops.running import randoms

MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
sizes = st.tuples(st.integers(1, 900), st.integers(1, 500))
input_sizes = st.tuples(st.integers(1, 130), st.integers(1, 70))


def loaded(gpu, cameras, size):
    program = Program(gpu)
    preprocess = Preprocess(program, cameras, size, MEAN, STD)
    program.prepare()

    def run(images, crops=None):
        crops = crops or [image and Crop.bottom(image.size, size) for image in images]
        preprocess.load(
            preprocess.upload({c: (image, crops[c]) for c, image in enumerate(images) if image})
        )
        program.run()
        return program.read(preprocess.output)

    return run


def any_crop(random, source_size, size):
    if random.random() < 0.5:
        return Crop.bottom(source_size, size)
    scale = random.uniform(0.3, 2) * size[0] / source_size[0]
    resized = tuple(
        max(round(side * scale * random.uniform(0.98, 1.02)), 1) for side in source_size
    )
    left, top = (int(random.integers(-side, side)) for side in size)
    return Crop(source_size, size, tuple(np.divide(resized, source_size)), resized, left, top)


def test_blue_comes_first_and_the_bottom_rows_are_kept():
    pixels = np.zeros((90, 160, 3), np.uint8)
    pixels[20:] = 10, 20, 30
    result = preprocess_numpy(RawImage(pixels), Crop.bottom((160, 90), (64, 24)), MEAN, STD)
    np.testing.assert_allclose(result * STD + MEAN, np.tile([30, 20, 10], (24, 64, 1)), atol=1e-3)


def test_a_wide_image_gets_black_rows_above():
    result = preprocess_numpy(
        RawImage(np.full((10, 64, 3), 200, np.uint8)), Crop.bottom((64, 10), (64, 24)), MEAN, STD
    )
    np.testing.assert_allclose((result * STD + MEAN)[:, 0, 0], [0] * 14 + [200] * 10, atol=1e-3)


@given(randoms, sizes, input_sizes)
@example(np.random.default_rng(0), (1600, 900), (704, 256))
def test_the_kernels_tap_tables_reproduce_pillow(random, source_size, size):
    pixels = random.integers(0, 256, (*source_size[::-1], 3), np.uint8)
    crop, result = any_crop(random, source_size, size), pixels[..., ::-1]
    for taps in (crop.column_taps(), crop.row_taps()):
        index = np.minimum(taps[0] + np.arange(len(taps) - 2)[:, None], taps[1] - 1)
        sums = np.einsum("ytxc,tx->xyc", result[:, index].astype(np.int32), taps[2:])
        result = ((sums + (1 << 21)) >> 22).clip(0, 255)
    expected = preprocess_numpy(RawImage(pixels), crop, (0, 0, 0), (1, 1, 1))
    np.testing.assert_array_equal(result, expected)


@pytest.mark.gpu
@given(random=randoms, source_sizes=st.lists(sizes, min_size=1, max_size=4), size=input_sizes)
@example(random=np.random.default_rng(0), source_sizes=[(3840, 2160), (1, 1)], size=(96, 64))
def test_kernel_equals_numpy(gpu, random, source_sizes, size):
    run = loaded(gpu, len(source_sizes), size)
    for order in (source_sizes, source_sizes[::-1]):
        images = []
        for width, height in order:
            channels = random.choice([1, 3, 4])
            padded = random.integers(
                0, 256, (height, width + random.integers(2), channels), np.uint8
            )
            images.append(RawImage(padded[:, :width], tuple(random.integers(0, channels, 3))))
        crops = [any_crop(random, image.size, size) for image in images]
        expected = [preprocess_numpy(*pair, MEAN, STD) for pair in zip(images, crops, strict=True)]
        np.testing.assert_array_equal(run(images, crops), np.float16(expected))
        expected[0] *= 0
        np.testing.assert_array_equal(run([None, *images[1:]], crops), np.float16(expected))


@pytest.mark.gpu
@given(random=randoms, encoding=st.sampled_from(list(ENCODERS)), lens=st.sampled_from(LENSES))
@settings(max_examples=120)
def test_the_gpu_converts_and_undistorts_as_the_cpu_does(gpu, random, encoding, lens):
    size = tuple(2 * int(side) for side in random.integers(12, 90, 2))
    feed = CameraFeed(CameraTopics("/image", "/info"))
    feed.add_info(camera_info(size=size, **lens))
    rgb = random.integers(0, 256, (*size[::-1], 3), np.uint8)
    image = feed.image(
        ENCODERS[encoding](texture(size, 0) if "jpeg" in encoding else rgb), feed.camera(0)
    )
    actual, expected = (loaded(where, 1, size)([image]) for where in (gpu, None))
    assert (abs(actual - expected) * STD).max() < (4.5 if "jpeg" in encoding else 1.1)


def encoded(size, mode="RGB", kind="JPEG", **options):
    file = io.BytesIO()
    PIL.Image.fromarray(texture(size, 0)).convert(mode).save(file, kind, **options)
    return CompressedImage(file.getvalue(), size)


@pytest.mark.gpu
def test_gpu_decodes_as_the_cpu_does(gpu):
    turned = PIL.Image.Exif()
    turned[0x0112] = 3
    images = [
        encoded((1600, 900)),
        encoded((641, 483), subsampling="4:2:2"),
        encoded((640, 480), subsampling="4:4:4"),
        encoded((640, 480), progressive=True),
        encoded((640, 480), exif=turned),
        encoded((640, 480), "L"),
        encoded((320, 200), kind="PNG"),
        encoded((320, 200)).decoded(),
    ]
    actual, expected = (loaded(where, len(images), (160, 64))(images) for where in (gpu, None))
    # JPEG leaves decoders free to round differently by a level or two.
    assert (abs(actual - expected) * STD).max() < 2.5


@pytest.mark.gpu
def test_every_camera_of_the_largest_rig_decodes_alike(gpu):
    results = loaded(gpu, MAX_CAMERAS, (320, 180))([encoded((320, 180))] * MAX_CAMERAS)
    assert (results == results[0]).all()


@pytest.mark.parametrize("on_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_bad_images_are_refused_and_the_next_one_works(request, on_gpu):
    run = loaded(request.getfixturevalue("gpu") if on_gpu else None, 1, (64, 32))
    data = jpeg(texture((320, 180), 0))
    good = run([CompressedImage(data, (320, 180))])
    for bad in (
        b"",
        b"no image",
        data[: len(data) // 2],
        data[:4] + data[300:],
        b"\xff\xd8\xff\xd9",
    ):
        with pytest.raises(InputError, match="/front"):
            run([CompressedImage(bad, (320, 180), "/front")])
    with pytest.raises(InputError, match=r"320x180 images.*describes 640x360"):
        run([CompressedImage(data, (640, 360))])
    np.testing.assert_array_equal(run([CompressedImage(data + bytes(9), (320, 180))]), good)


@pytest.mark.gpu
@given(
    randoms, st.integers(1, 900), st.integers(1, 900), st.sampled_from(["solov2", "faster_rcnn"])
)
def test_the_bilinear_kernels_equal_opencv(gpu, random, width, height, name):
    crop = small_models.INSTANCE_CONFIGS[name].crop((width, height))
    image = RawImage(random.integers(0, 256, (height, width, 3), np.uint8))
    program, statistics = Program(gpu, full_precision=True), ((9, 99, 199), (1, 1, 1))
    operator = Preprocess(program, 1, crop.size, *statistics, crop.filter)
    operator.load(operator.upload({0: (image, crop)}))
    program.run()
    expected = preprocess_numpy(image, crop, *statistics)
    np.testing.assert_allclose(program.read(operator.output)[0], expected, atol=0.05)
