"""Brings images to the GPU, decoding JPEGs there, and says where their pixels are."""

from collections.abc import Mapping
from concurrent.futures import Executor, wait
from typing import Any
from weakref import WeakKeyDictionary

from bev_perception.compute.gpu import CudaStream
from bev_perception.errors import ImageError, InputError, blamed_on
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.images.device_image import DeviceImage, Format, spreads_over_cores
from bev_perception.ops.images.jpeg_decoder import jpeg_decoder, parsed, target
from bev_perception.ops.images.reprojection import Reprojection
from bev_perception.sensors.image import CompressedImage, Image, StoredImage, stored


class ImageUpload:
    """Memory is allocated only when a camera's size, format or calibration changes."""

    def __init__(self, gpu: CudaStream, threads: Executor) -> None:
        self.gpu, self._threads = gpu, threads
        self._slots: dict[tuple[int, bool], DeviceImage] = {}
        """A camera that is only just like a trained one goes back and forth between two."""
        self._jpeg_targets: WeakKeyDictionary[DeviceImage, Any] = WeakKeyDictionary()
        self._decoder = jpeg_decoder()

    def new_stream(self) -> "ImageUpload":
        """Another, with its own memory and stream."""
        return ImageUpload(self.gpu.new_stream(), self._threads)

    def __call__(
        self, cuts: Mapping[int, tuple[Image, Crop | Reprojection]]
    ) -> dict[int, list[int]]:
        """Return what `DeviceImage.source` says of each image."""
        jpegs, copies, sources, slots = {}, {}, {}, {}
        own: dict[int, StoredImage] = {}
        try:
            for camera, (image, cut) in cuts.items():
                slots[camera] = slot = self._slot(camera, image, cut)
                image = stored(image)
                if isinstance(image, CompressedImage) and image.is_whole_jpeg:
                    jpegs[camera] = image
                elif spreads_over_cores(image) or not own:  # One, while the threads wake up.
                    own[camera] = image
                else:
                    _ = slot.staging  # Only this thread may allocate it.
                    copies[camera] = self._threads.submit(slot.stage, image)
            if jpegs:
                self._decode(jpegs, slots)
            for camera in jpegs:
                sources[camera] = slots[camera].source()
            for camera, image in own.items():
                with blamed_on(camera):
                    sources[camera] = slots[camera].send(image)
            for camera, copy in copies.items():
                with blamed_on(camera):
                    sources[camera] = slots[camera].upload(copy.result())
        except InputError:
            wait(copies.values())  # A straggler would write over the next frame.
            self.gpu.wait()  # A broken GPU fails every decode, and must not pass for a bad image.
            raise
        return sources

    def _slot(self, camera: int, image: Image, cut: Crop | Reprojection) -> DeviceImage:
        format, key = Format.of(image, cut), (camera, isinstance(cut, Crop))
        if key not in self._slots or self._slots[key].format != format:
            self._slots[key] = DeviceImage(self.gpu, format)
        if isinstance(cut, Reprojection):
            self._slots[key].expect(cut)
        return self._slots[key]

    def _decode(
        self, jpegs: Mapping[int, CompressedImage], slots: Mapping[int, DeviceImage]
    ) -> None:
        files, targets = [], []
        for camera, image in jpegs.items():
            with blamed_on(camera):
                files.append(parsed(image))
            if (slot := slots[camera]) not in self._jpeg_targets:
                self._jpeg_targets[slot] = target(slot.received)
            targets.append(self._jpeg_targets[slot])
        done = self._decoder(self.gpu, files, targets)
        for (camera, image), decoded in zip(jpegs.items(), done, strict=True):
            if not decoded:
                fault = InputError(f"{image.source} sent a JPEG that cannot be decoded")
                raise ImageError(camera, fault)
