"""Runs a user's ONNX classifier on the crop of each instance."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import ceil, floor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.special import expit, softmax

from bev_perception.arrays import Array
from bev_perception.batching import Failure, expand, in_batches, in_batches_or_failures
from bev_perception.engines.onnxruntime_engine import open_session
from bev_perception.errors import InputError, PerceptionError
from bev_perception.instances.settings import ClassifierSettings
from bev_perception.results.instances.instances import Attribute, Instance, Instances
from bev_perception.sensors.image import Image, RawImage

_FREE_BATCH = 8
"""The number of crops in a batch, if the classifier leaves that open."""
_FREE_SIDE = 224
"""The width or height of a crop in pixels, if the classifier leaves that open."""
_INPUT_DTYPES = {
    "tensor(float)": "float32",
    "tensor(float16)": "float16",
    "tensor(double)": "float64",
    "tensor(uint8)": "uint8",
}


class _Input(NamedTuple):
    """The batch of images that a classifier takes."""

    name: str
    dtype: str
    channels_first: bool
    batch: int
    size: tuple[int, int]
    """The width and height of each image."""


class _Crop(NamedTuple):
    """An instance's box, in its decoded image."""

    image: RawImage
    box: list[float]


class Classifier:
    """Gives instances an attribute: the label that the user's classifier finds most likely."""

    def __init__(self, settings: ClassifierSettings, classes: Sequence[str]) -> None:
        """Load the classifier, and check it against the settings and the detector's `classes`."""
        if unknown := set(settings.classifier_classes) - set(classes):
            raise PerceptionError(
                f"classifier_classes: the model knows no {', '.join(sorted(unknown))}"
            )
        path = Path(settings.classifier).expanduser()
        self._settings = settings
        self._session = open_session(path)
        self._input = _read_input(self._session.get_inputs(), path)

        try:
            outputs = self._run_on_plain_colours()
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise PerceptionError(f"{path} failed on a plain image: {error}") from error
        # This is decided once, since one crop's logits could pass for probabilities.
        self._gives_logits = bool(((outputs < 0) | (outputs > 1)).any())

        count = max(outputs.shape[1], 2)  # A single output tells no from yes.
        self._labels = settings.classifier_labels or tuple(map(str, range(count)))
        if len(self._labels) != count:
            raise PerceptionError(
                f"{path} tells {count} labels apart, and classifier_labels has {len(self._labels)}"
            )

    def __call__(
        self, images: Sequence[Image], detected: Sequence[Instances]
    ) -> tuple[list[Instances], list[Failure]]:
        """Return each image's instances with attributes, and a failure for each crop that failed.

        An instance whose crop fails keeps all but its attribute. If an image cannot be decoded, all
        of its crops fail.
        """
        wanted = [self._wanted(instances) for instances in detected]
        crops = expand(
            _crops(image, instances) for image, instances in zip(images, wanted, strict=True)
        )
        answers = in_batches_or_failures(self._classify, crops.items, self._input.batch)
        results = list(map(_with_attributes, detected, wanted, crops.collapse(answers)))
        failures = [answer for answer in answers if isinstance(answer, Failure)]
        return results, failures

    def _wanted(self, instances: Instances) -> list[Instance]:
        """Return the instances that are to be classified."""
        classes = self._settings.classifier_classes
        return [instance for instance in instances if not classes or instance.label in classes]

    def _classify(self, crops: list[_Crop]) -> list[Attribute]:
        """Return the likeliest label of each crop of one batch."""
        outputs = self._run([self._resized_rgb(crop) for crop in crops])
        if not np.isfinite(outputs).all():
            raise ValueError("the classifier gave a NaN or an infinity")
        return [
            Attribute(self._labels[row.argmax()], float(row.max()))
            for row in self._probabilities(outputs)
        ]

    def _probabilities(self, outputs: Array) -> Array:
        """Return [crop, label]. A single output is the second label's, against the first."""
        if outputs.shape[1] > 1:
            return softmax(outputs, axis=1) if self._gives_logits else outputs
        yes = expit(outputs) if self._gives_logits else outputs
        return np.hstack([1 - yes, yes])

    def _resized_rgb(self, crop: _Crop) -> Array:
        """Cut out a crop, and resize it to the classifier's input."""
        left, top, right, bottom = crop.box
        pixels = crop.image.pixels[floor(top) : ceil(bottom), floor(left) : ceil(right)]
        width, height = self._input.size
        shrinks = pixels.shape[1] > width and pixels.shape[0] > height
        interpolation = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        resized = cv2.resize(pixels, (width, height), interpolation=interpolation)
        # OpenCV drops the channel axis of a grey image.
        return np.atleast_3d(resized).take(crop.image.rgb_channels, axis=2)

    def _run_on_plain_colours(self) -> Array:
        """Return the outputs for images of one colour, at each corner of the RGB cube."""
        width, height = self._input.size
        colours = np.array(list(product((0, 255), repeat=3)), np.uint8)
        images = [np.broadcast_to(colour, (height, width, 3)) for colour in colours]
        rows = in_batches(lambda batch: list(self._run(batch)), images, self._input.batch)
        return np.array(rows)

    def _run(self, rgb_images: list[Array]) -> Array:
        """Run one batch of images of bytes, and return the first output as [image, value]."""
        batch = np.stack(rgb_images)
        if self._input.dtype != "uint8":
            mean = np.array(self._settings.classifier_mean, np.float32)
            std = np.array(self._settings.classifier_std, np.float32)
            batch = (batch * (1 / (255 * std)) - mean / std).astype(self._input.dtype)
        if self._input.channels_first:
            batch = np.ascontiguousarray(batch.transpose(0, 3, 1, 2))
        first_output = self._session.run(None, {self._input.name: batch})[0]
        return first_output.reshape(len(batch), -1).astype(float)


def _read_input(ports: Sequence[Any], path: Path) -> _Input:
    """Return what ONNX Runtime says that the classifier takes, or raise if that is no images."""
    misfit = f"{path} must take one batch of RGB images, as NCHW or NHWC"
    if len(ports) != 1:
        raise PerceptionError(misfit)
    [port] = ports
    # A free axis has a name, or no positive length.
    shape = [side if isinstance(side, int) and side > 0 else None for side in port.shape]
    if len(shape) != 4 or 3 not in (shape[1], shape[3]) or port.type not in _INPUT_DTYPES:
        raise PerceptionError(misfit)

    channels_first = shape[1] == 3
    height, width = shape[2:] if channels_first else shape[1:3]
    return _Input(
        name=port.name,
        dtype=_INPUT_DTYPES[port.type],
        channels_first=channels_first,
        batch=shape[0] or _FREE_BATCH,
        size=(width or _FREE_SIDE, height or _FREE_SIDE),
    )


def _crops(image: Image, instances: list[Instance]) -> Sequence[_Crop | Failure]:
    """Return each instance's crop, or a failure for each if the image cannot be decoded."""
    if not instances:
        return []  # This spares the decoding.
    try:
        decoded = image.decoded()
    except InputError as error:
        # The detector may have decoded it on a GPU, which accepts some damaged JPEGs.
        return [Failure(error) for _ in instances]
    return [_Crop(decoded, instance.box) for instance in instances]


def _with_attributes(
    instances: Instances, classified: list[Instance], answers: list[Attribute | Failure]
) -> Instances:
    """Return one image's instances, with the attributes that the `classified` ones have got."""
    by_id = {
        instance.id: answer
        for instance, answer in zip(classified, answers, strict=True)
        if isinstance(answer, Attribute)
    }
    return replace(instances, attributes=[by_id.get(instance.id) for instance in instances])
