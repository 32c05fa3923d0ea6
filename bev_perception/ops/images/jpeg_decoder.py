"""The process's one nvImageCodec decoder, since each takes most of a second to start."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import cv2
import numpy as np

from bev_perception import extras
from bev_perception.compute.gpu import CAPTURING, CudaStream, DeviceArray
from bev_perception.errors import InputError
from bev_perception.sensors.image import CompressedImage, require_size
from bev_perception.sensors.settings import MAX_CAMERAS

with extras.installed_by(extras.CUDA):
    from nvidia import nvimgcodec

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
        ThreadPoolExecutor(1).submit(self._decode_blank_images, gpu)

    def decode(self, gpu: CudaStream, files: Sequence[Any], targets: Sequence[Any]) -> list[bool]:
        """Decode each parsed file into its `decoding_target`, and return which ones succeeded."""
        with self._decoding:
            results = self._decoder.decode(
                files, images=targets, params=self._options, cuda_stream=gpu.stream_handle
            )
        return [result is not None for result in results]

    def _decode_blank_images(self, gpu: CudaStream) -> None:
        gpu.activate()
        _, encoded = cv2.imencode(".jpg", np.zeros(_WARM_UP_SHAPE, np.uint8))
        jpeg = encoded.tobytes()
        with CAPTURING:
            images = [gpu.zeros(_WARM_UP_SHAPE, np.uint8) for _ in range(MAX_CAMERAS)]
            # The first batch caps what the hardware ever takes. A lone image has its own start.
            for batch in (images, images[:1]):
                files = [nvimgcodec.CodeStream(jpeg) for _ in batch]
                targets = [decoding_target(image) for image in batch]
                self.decode(gpu, files, targets)
            gpu.wait()


@cache
def jpeg_decoder() -> JpegDecoder:
    """Return the process's decoder. The first call creates it."""
    return JpegDecoder()
