"""The process's one nvImageCodec decoder, since each takes most of a second to start."""

import logging
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np

from bev_perception import extras
from bev_perception.compute.gpu import CAPTURING, CudaStream, DeviceArray
from bev_perception.errors import GpuError, InputError
from bev_perception.sensors.image import CompressedImage, require_size
from bev_perception.sensors.settings import MAX_CAMERAS

with extras.installed_by(extras.CUDA):
    from nvidia import nvimgcodec

logger = logging.getLogger(__name__)

_WITH_JPEG_HARDWARE = "sm_80", "sm_90"
"""The architectures that decode without the CPU, where further threads only have to be woken."""
_THREAD_FOR_EACH_CORE = 0
"""The number of threads that asks nvImageCodec for one on each core."""
_WARM_UP_SHAPE = 64, 64, 3


def parse_jpeg(image: CompressedImage) -> Any:
    """Read a JPEG's header, check its size, and return the file in the decoder's form."""
    try:
        file = nvimgcodec.CodeStream(image.data)
        size = file.width, file.height
    except RuntimeError as error:
        raise InputError(f"{image.source} sent a JPEG with a damaged header") from error
    require_size(image.source, size, image.size)
    return file


def decoding_target(pixels: DeviceArray) -> Any:
    """Return device memory in the form that the decoder can write to."""
    return nvimgcodec.as_image(pixels, cuda_stream=pixels.gpu.stream_handle)


class JpegDecoder:
    """A decoder of JPEGs on the GPU. It warms up on a thread, while the networks load."""

    def __init__(self) -> None:
        gpu = CudaStream()
        threads = 1 if gpu.architecture in _WITH_JPEG_HARDWARE else _THREAD_FOR_EACH_CORE
        self._decoder = nvimgcodec.Decoder(device_id=0, max_num_cpu_threads=threads)
        # The calibration describes the pixels as they are stored.
        self._options = nvimgcodec.DecodeParams(apply_exif_orientation=False)
        self._decoding = threading.Lock()
        self._warm_up_ended = threading.Event()
        self._warm_up_error: Exception | None = None
        threading.Thread(target=self._warm_up, args=(gpu,), name="jpeg-warm-up").start()

    def require_ready(self) -> None:
        """Wait for the warm-up to end, and raise GpuError if it failed.

        Call this before parsing or decoding a JPEG, so that a broken decoder does not pass for a
        bad image. The warm-up needs CAPTURING, so the caller must not be a step of a program.
        """
        if not self._warm_up_ended.is_set():  # Unlike `wait`, this takes no lock.
            self._warm_up_ended.wait()
        if self._warm_up_error is not None:
            raise GpuError(_failure_message(self._warm_up_error)) from self._warm_up_error

    def decode(self, gpu: CudaStream, files: Sequence[Any], targets: Sequence[Any]) -> list[bool]:
        """Decode each parsed file into its `decoding_target`, and return which ones succeeded."""
        with self._decoding:
            results = self._decoder.decode(
                files, images=targets, params=self._options, cuda_stream=gpu.stream_handle
            )
        return [result is not None for result in results]

    def _warm_up(self, gpu: CudaStream) -> None:
        """Start the decoder. Log any failure at once, and keep it for `require_ready`."""
        try:
            self._decode_blank_images(gpu)
        except Exception as error:
            self._warm_up_error = error
            logger.error("%s", _failure_message(error))
        finally:
            self._warm_up_ended.set()

    def _decode_blank_images(self, gpu: CudaStream) -> None:
        gpu.activate()
        _, encoded = cv2.imencode(".jpg", np.zeros(_WARM_UP_SHAPE, np.uint8))
        jpeg = encoded.tobytes()
        successes = []
        with CAPTURING:
            images = [gpu.zeros(_WARM_UP_SHAPE, np.uint8) for _ in range(MAX_CAMERAS)]
            # The first batch caps what the hardware ever takes. A lone image has its own start.
            for batch in (images, images[:1]):
                files = [nvimgcodec.CodeStream(jpeg) for _ in batch]
                targets = [decoding_target(image) for image in batch]
                successes += self.decode(gpu, files, targets)
            gpu.wait()
        if not all(successes):
            raise GpuError("nvImageCodec could not decode a valid test image")


def _failure_message(cause: Exception) -> str:
    return (
        f"the GPU's JPEG decoder failed to start ({type(cause).__name__}: {cause}): "
        "send raw images, which do not need it"
    )


@cache
def jpeg_decoder() -> JpegDecoder:
    """Return the process's decoder. The first call creates it."""
    return JpegDecoder()
