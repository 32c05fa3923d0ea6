"""The JPEG decoder's warm-up, with nvImageCodec and the CUDA stream faked."""

import importlib.util
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from bev_perception.benchmark.stand_ins import jpeg, texture
from bev_perception.compute.gpu import CAPTURING
from bev_perception.errors import GpuError, ImageError
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.images.device_image import DeviceImage
from bev_perception.sensors.image import CompressedImage, RawImage

SIZE = 64, 48
CROP = Crop.whole(SIZE, SIZE)
RAW = RawImage(texture(SIZE, 0))
JPEG = CompressedImage(jpeg(RAW.pixels), SIZE, "/front")
PATIENCE_SECONDS = 30
"""The time after which a thread counts as deadlocked."""
GLANCE_SECONDS = 0.2
"""The time for which a thread that ought to be waiting is watched."""


def decode_all(files, **_):
    return [object() for _ in files]


def decode_none(files, **_):
    return [None for _ in files]


def decode_only_batches(files, **_):
    return decode_all(files) if len(files) > 1 else [None]


@pytest.fixture
def codec():
    codec = Mock()
    codec.CodeStream.return_value = SimpleNamespace(width=SIZE[0], height=SIZE[1])
    codec.Decoder.return_value.decode.side_effect = decode_all
    return codec


@pytest.fixture
def stream():
    stream = Mock(architecture="sm_87")
    stream.zeros = lambda shape, dtype: Mock(shape=shape, dtype=dtype, pointer=4096)
    stream.pinned = np.zeros
    return stream


@pytest.fixture
def new_uploader(codec, stream, monkeypatch):
    """Give a function that makes an ImageUpload, from modules imported anew over the fakes."""
    monkeypatch.setitem(sys.modules, "nvidia", SimpleNamespace(nvimgcodec=codec))
    modules = {}
    for name in ("jpeg_decoder", "image_upload"):
        spec = importlib.util.find_spec(f"bev_perception.ops.images.{name}")
        modules[name] = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, spec.name, modules[name])
        spec.loader.exec_module(modules[name])
    monkeypatch.setattr(modules["jpeg_decoder"], "CudaStream", lambda: stream)
    with ThreadPoolExecutor(1) as threads:
        yield lambda: modules["image_upload"].ImageUpload(stream, threads)
    finish_warm_up()


def finish_warm_up():
    for thread in threading.enumerate():
        if thread.name == "jpeg-warm-up":
            thread.join(PATIENCE_SECONDS)
            assert not thread.is_alive()


def upload(uploader, *images):
    """Upload the images, and return the cameras that arrived."""
    return sorted(uploader.upload({camera: (image, CROP) for camera, image in enumerate(images)}))


def assert_reported(uploader, caplog, cause):
    finish_warm_up()
    [record] = caplog.records
    assert record.levelname == "ERROR"
    assert cause in record.getMessage()
    assert not CAPTURING.locked()
    for _ in range(2):
        with pytest.raises(GpuError, match=f"JPEG decoder failed to start.*{cause}") as raised:
            upload(uploader, JPEG)
        assert JPEG.source not in str(raised.value)
        assert upload(uploader, RAW) == [0]
    assert len(caplog.records) == 1


@pytest.mark.parametrize("failing", ["activate", "parse", "target", "decode"])
def test_an_exception_in_the_warm_up_is_reported(new_uploader, codec, stream, caplog, failing):
    calls = {
        "activate": stream.activate,
        "parse": codec.CodeStream,
        "target": codec.as_image,
        "decode": codec.Decoder.return_value.decode,
    }
    calls[failing].side_effect = RuntimeError("libnvjpeg is missing")
    assert_reported(new_uploader(), caplog, "RuntimeError: libnvjpeg is missing")


@pytest.mark.parametrize("decode", [decode_none, decode_only_batches])
def test_a_warm_up_image_that_does_not_decode_is_reported(new_uploader, codec, caplog, decode):
    codec.Decoder.return_value.decode.side_effect = decode
    assert_reported(new_uploader(), caplog, "could not decode a valid test image")


def test_a_cuda_error_is_named_as_the_cause_of_undecoded_images(
    new_uploader, codec, stream, caplog
):
    codec.Decoder.return_value.decode.side_effect = decode_none
    stream.wait.side_effect = GpuError("CUDA failed with CUDA_ERROR_OUT_OF_MEMORY")
    assert_reported(new_uploader(), caplog, "CUDA_ERROR_OUT_OF_MEMORY")


def test_after_a_good_warm_up_a_bad_image_is_blamed(new_uploader, codec, caplog):
    uploader = new_uploader()
    assert upload(uploader, JPEG, RAW) == [0, 1]
    codec.Decoder.return_value.decode.side_effect = decode_none
    with pytest.raises(ImageError, match="/front sent a JPEG that cannot be decoded"):
        upload(uploader, JPEG)
    assert not caplog.records


def test_only_jpegs_wait_for_a_warm_up_that_a_capture_holds_up(new_uploader):
    with ThreadPoolExecutor(2) as callers:
        with CAPTURING:
            of_jpeg = callers.submit(upload, new_uploader(), JPEG)
            of_raw = callers.submit(upload, new_uploader(), RAW)
            assert of_raw.result(PATIENCE_SECONDS) == [0]
            assert wait([of_jpeg], GLANCE_SECONDS).not_done
        assert of_jpeg.result(PATIENCE_SECONDS) == [0]


def test_after_the_warm_up_a_jpeg_waits_for_nothing(new_uploader, monkeypatch):
    uploader = new_uploader()
    finish_warm_up()
    monkeypatch.setattr(uploader._decoder._warm_up_ended, "wait", Mock(side_effect=AssertionError))
    with ThreadPoolExecutor(1) as caller, CAPTURING:
        assert caller.submit(upload, uploader, JPEG).result(PATIENCE_SECONDS) == [0]


def test_a_failed_decoder_leaves_no_copy_running(new_uploader, codec, monkeypatch):
    codec.Decoder.return_value.decode.side_effect = decode_none
    may_end = threading.Event()
    monkeypatch.setattr(DeviceImage, "copy_to_pinned", lambda *_: may_end.wait(PATIENCE_SECONDS))
    grey = RawImage(RAW.pixels[..., :1], (0, 0, 0))  # Another thread copies it.
    with ThreadPoolExecutor(1) as caller:
        frame = caller.submit(upload, new_uploader(), RAW, grey, JPEG)
        was_waiting = wait([frame], GLANCE_SECONDS).not_done
        may_end.set()
        assert was_waiting
        assert isinstance(frame.exception(PATIENCE_SECONDS), GpuError)
