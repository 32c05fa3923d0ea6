"""Runs a user's ONNX classifier on the crop of each instance."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import ceil, floor
from pathlib import Path

import cv2
import numpy as np
from scipy.special import expit, softmax

from bev_perception.arrays import Array
from bev_perception.batching import Failure, expand, in_batches, in_batches_or_failures
from bev_perception.engines.onnxruntime_engine import open_session
from bev_perception.errors import PerceptionError
from bev_perception.instances.settings import ClassifierSettings
from bev_perception.results.instances.instances import Attribute, Instances
from bev_perception.sensors.image import Image, RawImage

_BATCH, _SIDE = 8, 224
"""Where the classifier leaves them open."""
_TYPES = {
    "tensor(float)": "f4",
    "tensor(float16)": "f2",
    "tensor(double)": "f8",
    "tensor(uint8)": "u1",
}
_Crop = tuple[RawImage, list[float]]


class Classifier:
    def __init__(self, settings: ClassifierSettings, classes: Sequence[str]) -> None:
        self._settings, path = settings, Path(settings.classifier).expanduser()
        if unknown := set(settings.classifier_classes) - set(classes):
            raise PerceptionError(
                f"classifier_classes: the model knows no {', '.join(sorted(unknown))}"
            )
        self._session = open_session(path)
        ports = self._session.get_inputs()
        shape = (
            [side if isinstance(side, int) and side > 0 else None for side in ports[0].shape]
            if ports
            else []
        )
        if (
            len(ports) != 1
            or len(shape) != 4
            or 3 not in shape[1::2]
            or ports[0].type not in _TYPES
        ):
            raise PerceptionError(f"{path} must take one batch of RGB images, as NCHW or NHWC")
        self._name, self._type, self._planar = ports[0].name, _TYPES[ports[0].type], shape[1] == 3
        height, width = shape[2:] if self._planar else shape[1:3]
        self._batch, self._size = shape[0] or _BATCH, (width or _SIDE, height or _SIDE)

        try:
            colours = np.array(list(product((0, 255), repeat=3)), np.uint8)[:, None, None]
            plain = list(np.broadcast_to(colours, (8, *self._size[::-1], 3)))
            outputs = np.array(
                in_batches(lambda b: list(self._outputs(np.stack(b))), plain, self._batch)
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise PerceptionError(f"{path} failed on a plain image: {error}") from error
        # Decided once, since one crop's logits could pass for probabilities.
        self._gives_logits = bool(((outputs < 0) | (outputs > 1)).any())
        count = max(outputs.shape[1], 2)
        self._labels = settings.classifier_labels or tuple(map(str, range(count)))
        if len(self._labels) != count:
            raise PerceptionError(
                f"{path} tells {count} labels apart, and classifier_labels has {len(self._labels)}"
            )

    def __call__(
        self, images: Sequence[Image], found: Sequence[Instances]
    ) -> tuple[list[Instances], list[Failure]]:
        """An instance whose crop fails keeps all but its attribute."""
        only = self._settings.classifier_classes
        wanted = [[each for each in own if not only or each.label in only] for own in found]
        decoded = [
            image.decoded() if own else None for image, own in zip(images, wanted, strict=True)
        ]
        crops = expand(
            [(raw, each.box) for each in own] if raw else []
            for raw, own in zip(decoded, wanted, strict=True)
        )
        answers = in_batches_or_failures(self._classify, crops.items, self._batch)
        results = []
        for instances, own, told in zip(found, wanted, crops.collapse(answers), strict=True):
            by_id = {
                each.id: a for each, a in zip(own, told, strict=True) if isinstance(a, Attribute)
            }
            results.append(
                replace(instances, attributes=[by_id.get(each.id) for each in instances])
            )
        return results, [answer for answer in answers if isinstance(answer, Failure)]

    def _classify(self, crops: list[_Crop]) -> list[Attribute]:
        outputs = self._outputs(np.stack([self._pixels(*crop) for crop in crops]))
        if not np.isfinite(outputs).all():
            raise ValueError("the classifier gave a NaN or an infinity")
        if self._gives_logits:
            outputs = softmax(outputs, axis=1) if outputs.shape[1] > 1 else expit(outputs)
        shares = outputs if outputs.shape[1] > 1 else np.hstack([1 - outputs, outputs])
        return [Attribute(self._labels[row.argmax()], float(row.max())) for row in shares]

    def _pixels(self, raw: RawImage, box: list[float]) -> Array:
        crop = raw.pixels[floor(box[1]) : ceil(box[3]), floor(box[0]) : ceil(box[2])]
        shrinks = crop.shape[1] > self._size[0] and crop.shape[0] > self._size[1]
        resized = cv2.resize(
            crop, self._size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        )
        return np.atleast_3d(resized).take(raw.rgb_channels, axis=2)

    def _outputs(self, rgb: Array) -> Array:
        if self._type != "u1":
            mean, std = np.array(
                [self._settings.classifier_mean, self._settings.classifier_std], "f4"
            )
            rgb = (rgb * (1 / (255 * std)) - mean / std).astype(self._type)
        batch = np.ascontiguousarray(rgb.transpose(0, 3, 1, 2)) if self._planar else rgb
        return self._session.run(None, {self._name: batch})[0].reshape(len(rgb), -1).astype(float)
