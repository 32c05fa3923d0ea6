"""The instances in one image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array


class Attribute(NamedTuple):
    """What a classifier made of an instance's crop."""

    label: str
    score: float


class Instance(NamedTuple):
    """One object that was detected in an image."""

    id: int
    """Its number within the image, from 1, as in `Instances.ids`. It is no track."""
    label: str
    score: float
    box: list[float]
    """The left, top, right and bottom edges, in pixels from the image's corner."""
    attribute: Attribute | None


@dataclass(frozen=True)
class Instances:
    """The instances in one image. Iterating gives each as an `Instance`, by falling score."""

    classes: Sequence[str]
    array: Array
    """The array [instance, 6] of each one's box, its score and the index of its class."""
    ids: Array | None = None
    """The id of the best instance at each [row, column], or 0. It is None without masks."""
    packed_masks: Array | None = None
    """Every whole mask with eight columns to a byte, if they were kept. `mask` unpacks one."""
    attributes: Sequence[Attribute | None] | None = None
    """The attribute of each instance, if a classifier ran. One that it left out has None."""

    def mask(self, id: int) -> Array:
        """Return an instance's whole mask, even where better ones overlap it.

        The detector must have been loaded with `keep_masks`.
        """
        if self.packed_masks is None or self.ids is None:
            raise ValueError("load a SOLOv2 model with keep_masks=True, or use `ids`")
        bits = self.packed_masks[id - 1]
        width = self.ids.shape[1]
        return np.unpackbits(bits, axis=1, count=width, bitorder="little").astype(bool)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Instance]:
        attributes = self.attributes or [None] * len(self)
        rows = zip(self.array.tolist(), attributes, strict=True)
        for instance_id, (row, attribute) in enumerate(rows, start=1):
            *box, score, label = row
            yield Instance(instance_id, self.classes[int(label)], score, box, attribute)
