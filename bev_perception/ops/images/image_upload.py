"""The upload of a set of images to the GPU, where JPEGs are decoded."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future, wait
from typing import Any
from weakref import WeakKeyDictionary

from bev_perception.compute.gpu import CudaStream
from bev_perception.errors import GpuError, ImageError, InputError, blamed_on
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.images.device_image import DeviceImage, Format, is_copied_on_all_cores
from bev_perception.ops.images.jpeg_decoder import decoding_target, jpeg_decoder, parse_jpeg
from bev_perception.ops.images.reprojection import Reprojection
from bev_perception.sensors.image import CompressedImage, Image, StoredImage, stored


class ImageUpload:
    """One upload buffer: GPU memory for an image of each camera, and the stream that fills it.

    Memory is allocated only when a camera's size, format or calibration changes.
    """

    def __init__(self, gpu: CudaStream, threads: Executor) -> None:
        self.gpu = gpu
        self._threads = threads
        self._device_images: dict[tuple[int, bool], DeviceImage] = {}
        """The memory of each camera, by its index and whether its image is cropped.

        A camera that is only just like a trained one goes back and forth between its two.
        """
        self._jpeg_targets: WeakKeyDictionary[DeviceImage, Any] = WeakKeyDictionary()
        self._decoder = jpeg_decoder()

    def new_stream(self) -> "ImageUpload":
        """Create another upload buffer, with its own memory and stream."""
        return ImageUpload(self.gpu.new_stream(), self._threads)

    def upload(self, cuts: Mapping[int, tuple[Image, Crop | Reprojection]]) -> dict[int, list[int]]:
        """Bring each camera's image to the GPU, and return its fields from `DeviceImage.finish`."""
        device_images: dict[int, DeviceImage] = {}
        jpegs: dict[int, CompressedImage] = {}
        for_this_thread: dict[int, StoredImage] = {}
        background_copies: dict[int, Future[Sequence[int]]] = {}
        fields: dict[int, list[int]] = {}
        try:
            for camera, (image, cut) in cuts.items():
                device_image = self._device_image(camera, image, cut)
                device_images[camera] = device_image
                image = stored(image)
                if isinstance(image, CompressedImage) and image.is_whole_jpeg:
                    jpegs[camera] = image
                elif is_copied_on_all_cores(image) or not for_this_thread:
                    # This thread takes at least one image, while the others wake up.
                    for_this_thread[camera] = image
                else:
                    background_copies[camera] = self._start_copy(image, device_image)

            if jpegs:
                self._decode(jpegs, device_images)
            for camera in jpegs:
                fields[camera] = device_images[camera].finish()
            for camera, image in for_this_thread.items():
                with blamed_on(camera):
                    fields[camera] = device_images[camera].copy_and_upload(image)
            for camera, copy in background_copies.items():
                with blamed_on(camera):
                    rgb_channels = copy.result()
                    fields[camera] = device_images[camera].upload(rgb_channels)
        except InputError:
            wait(background_copies.values())  # A straggler would write over the next frame.
            self.gpu.wait()  # A broken GPU fails every decode, and must not pass for a bad image.
            raise
        except GpuError:
            wait(background_copies.values())  # If only the JPEG decoder failed, frames may follow.
            raise
        return fields

    def _device_image(self, camera: int, image: Image, cut: Crop | Reprojection) -> DeviceImage:
        """Return the camera's memory, ready for this image. A new format replaces it."""
        format = Format.of(image, cut)
        key = camera, isinstance(cut, Crop)
        device_image = self._device_images.get(key)
        if device_image is None or device_image.format != format:
            device_image = DeviceImage(self.gpu, format)
            self._device_images[key] = device_image
        if isinstance(cut, Reprojection):
            device_image.expect(cut)
        return device_image

    def _start_copy(self, image: StoredImage, device_image: DeviceImage) -> Future[Sequence[int]]:
        """Have another thread copy an image to pinned memory."""
        device_image.pinned_rows()  # Only this thread may allocate that memory.
        return self._threads.submit(device_image.copy_to_pinned, image)

    def _decode(
        self, jpegs: Mapping[int, CompressedImage], device_images: Mapping[int, DeviceImage]
    ) -> None:
        """Decode the JPEGs as one batch, each into its camera's memory."""
        self._decoder.require_ready()
        files = []
        targets = []
        for camera, image in jpegs.items():
            with blamed_on(camera):
                files.append(parse_jpeg(image))
            targets.append(self._jpeg_target(device_images[camera]))
        successes = self._decoder.decode(self.gpu, files, targets)
        for (camera, image), succeeded in zip(jpegs.items(), successes, strict=True):
            if not succeeded:
                fault = InputError(f"{image.source} sent a JPEG that cannot be decoded")
                raise ImageError(camera, fault)

    def _jpeg_target(self, device_image: DeviceImage) -> Any:
        if device_image not in self._jpeg_targets:
            self._jpeg_targets[device_image] = decoding_target(device_image.received)
        return self._jpeg_targets[device_image]
