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
    id: int
    """From 1, as in the image of ids. It is no track."""
    label: str
    score: float
    box: list[float]
    """Left, top, right and bottom, in pixels from the image's corner."""
    attribute: Attribute | None


@dataclass(frozen=True)
class Instances:
    """Iterate for each `Instance`, by falling score."""

    classes: Sequence[str]
    array: Array
    """[instance, 6]: the box, the score and the index of the class."""
    ids: Array | None = None
    """[row, column]: the best instance at each pixel, or 0. None from a model without masks."""
    packed_masks: Array | None = None
    attributes: Sequence[Attribute | None] | None = None

    def mask(self, id: int) -> Array:
        """All of it, even where better ones overlap it. The detector must have `keep_masks`."""
        if self.packed_masks is None or self.ids is None:
            raise ValueError("load a SOLOv2 model with keep_masks=True, or use `ids`")
        bits = self.packed_masks[id - 1]
        return np.unpackbits(bits, 1, self.ids.shape[1], "little").astype(bool)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Instance]:
        rows = zip(self.array.tolist(), self.attributes or [None] * len(self), strict=True)
        for id, ((*box, score, label), attribute) in enumerate(rows, start=1):
            yield Instance(id, self.classes[int(label)], score, box, attribute)
