"""Which instances of two models count as the same, for `quantize`."""

import numpy as np

from bev_perception.ops.regions.box_nms import overlaps
from bev_perception.results.instances.instances import Instance
from bev_perception.seam.comparison import Comparison

_LEAST_IOU = 0.8


def _same_instance(one: Instance, other: Instance) -> bool:
    shared, union = overlaps(np.array([one.box]), np.array([other.box]))
    return one.label == other.label and bool(shared >= _LEAST_IOU * union)


INSTANCE_COMPARISON = Comparison(
    "instances", lambda result: list(result.instances), _same_instance, {"classifier": ""}
)
