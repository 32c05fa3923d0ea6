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

_WITH_JPEG_ENGINES = "sm_80", "sm_90"
"""Their decoding needs no CPU, so that further threads only have to be woken."""


def parsed(image: CompressedImage) -> Any:
    try:
        stream = nvimgcodec.CodeStream(image.data)
        size = stream.width, stream.height
    except RuntimeError as error:
        raise InputError(f"{image.source} sent a JPEG with a damaged header") from error
    require_size(image.source, size, image.size)
    return stream


def target(pixels: DeviceArray) -> Any:
    return nvimgcodec.as_image(pixels, cuda_stream=pixels.gpu.stream_handle)


class JpegDecoder:
    """It starts on a thread, while the networks load."""

    def __init__(self) -> None:
        gpu, self._lock = CudaStream(), threading.Lock()
        threads = int(gpu.architecture in _WITH_JPEG_ENGINES)  # 0 is one for each core.
        self._decoder = nvimgcodec.Decoder(device_id=0, max_num_cpu_threads=threads)
        # The calibration describes the pixels as they are stored.
        self._options = nvimgcodec.DecodeParams(apply_exif_orientation=False)
        ThreadPoolExecutor(1).submit(self._start, gpu)

    def __call__(self, gpu: CudaStream, files: Sequence[Any], targets: Sequence[Any]) -> list[bool]:
        """From what is `parsed` into each `target`. Returns which could be decoded."""
        with self._lock:
            results = self._decoder.decode(
                files, images=targets, params=self._options, cuda_stream=gpu.stream_handle
            )
        return [result is not None for result in results]

    def _start(self, gpu: CudaStream) -> None:
        gpu.activate()
        file = cv2.imencode(".jpg", np.zeros(shape := (64, 64, 3), np.uint8))[1].tobytes()
        with CAPTURING:
            images = [gpu.zeros(shape, np.uint8) for _ in range(MAX_CAMERAS)]
            # The first batch caps what the JPEG engines ever take. A lone image has its own start.
            for batch in images, images[:1]:
                self(gpu, [nvimgcodec.CodeStream(file) for _ in batch], [*map(target, batch)])
            gpu.wait()


jpeg_decoder = cache(JpegDecoder)
