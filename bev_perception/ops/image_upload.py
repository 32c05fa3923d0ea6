"""Brings images to the GPU, decoding JPEGs there, and describes them to preprocess.cu."""

from collections.abc import Mapping
from concurrent.futures import Executor, wait
from typing import Any

from bev_perception.arrays import Array
from bev_perception.errors import ImageError, InputError, blamed_on
from bev_perception.ops.crop import Crop
from bev_perception.ops.device_image import DeviceImage, Format, spreads_over_cores
from bev_perception.ops.gpu import Gpu
from bev_perception.ops.jpeg_decoder import jpeg_decoder, parsed, target
from bev_perception.sensors.image import CompressedImage, Image, StoredImage, stored


class ImageUpload:
    """Memory is allocated only when a camera's size, format or calibration changes."""

    def __init__(self, gpu: Gpu, threads: Executor) -> None:
        self.gpu, self._threads = gpu, threads
        self._slots: dict[int, DeviceImage] = {}
        self._jpeg_targets: dict[int, Any] = {}
        self._decoder = jpeg_decoder()

    def beside(self) -> "ImageUpload":
        """Another, with its own memory and stream."""
        return ImageUpload(self.gpu.beside(), self._threads)

    def __call__(self, images: Mapping[int, tuple[Image, Crop]], sources: Array) -> None:
        jpegs, copies = {}, {}
        own: dict[int, StoredImage] = {}
        try:
            for camera, (image, crop) in images.items():
                slot, image = self._slot(camera, Format.of(image, crop)), stored(image)
                if isinstance(image, CompressedImage) and image.is_whole_jpeg:
                    jpegs[camera] = image
                elif spreads_over_cores(image) or not own:  # One, while the threads wake up.
                    own[camera] = image
                else:
                    _ = slot.staging  # Only this thread may allocate it.
                    copies[camera] = self._threads.submit(slot.stage, image)
            if jpegs:
                self._decode(jpegs)
            for camera in jpegs:
                sources[camera] = self._slots[camera].source()
            for camera, image in own.items():
                with blamed_on(camera):
                    sources[camera] = self._slots[camera].send(image)
            for camera, copy in copies.items():
                with blamed_on(camera):
                    sources[camera] = self._slots[camera].upload(copy.result())
        except InputError:
            wait(copies.values())  # A straggler would write over the next frame.
            self.gpu.wait()  # A broken GPU fails every decode, and must not pass for a bad image.
            raise

    def _slot(self, camera: int, format: Format) -> DeviceImage:
        if camera not in self._slots or self._slots[camera].format != format:
            self._slots[camera] = DeviceImage(self.gpu, format)
            self._jpeg_targets.pop(camera, None)
        return self._slots[camera]

    def _decode(self, jpegs: Mapping[int, CompressedImage]) -> None:
        files = []
        for camera, image in jpegs.items():
            with blamed_on(camera):
                files.append(parsed(image))
            if camera not in self._jpeg_targets:
                self._jpeg_targets[camera] = target(self._slots[camera].received)
        done = self._decoder(self.gpu, files, [self._jpeg_targets[camera] for camera in jpegs])
        for (camera, image), decoded in zip(jpegs.items(), done, strict=True):
            if not decoded:
                fault = InputError(f"{image.source} sent a JPEG that cannot be decoded")
                raise ImageError(camera, fault)
