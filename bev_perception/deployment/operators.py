"""The operators as the nodes of a graph: their names, attributes and tensors."""

import json
from collections.abc import Mapping
from inspect import Parameter
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from bev_perception.arrays import Array
from bev_perception.compute.contract import REAL, Contract, Kind
from bev_perception.errors import PerceptionError
from bev_perception.ops.bev.align import align
from bev_perception.ops.bev.decode import decode
from bev_perception.ops.bev.lift_pool import lift_pool
from bev_perception.ops.bev.rotated_nms import rotated_nms
from bev_perception.ops.images.preprocess_pixels import preprocess_pixels
from bev_perception.ops.points.back_project import back_project
from bev_perception.ops.points.ball_query import ball_query
from bev_perception.ops.points.cast_votes import cast_votes
from bev_perception.ops.points.doubled_taps import doubled_taps
from bev_perception.ops.points.farthest_points import farthest_points
from bev_perception.ops.points.fill_depth import fill_depth
from bev_perception.ops.points.find_instances import find_instances
from bev_perception.ops.points.gather_points import gather_points, point_features
from bev_perception.ops.points.group import group
from bev_perception.ops.points.mean_shift import mean_shift
from bev_perception.ops.points.normals import normals
from bev_perception.ops.points.regroup import regroup
from bev_perception.ops.points.sample_pixels import sample_pixels
from bev_perception.ops.points.three_nearest import interpolate, three_nearest
from bev_perception.ops.regions.box_nms import box_nms
from bev_perception.ops.regions.class_boxes import class_boxes
from bev_perception.ops.regions.grid_features import grid_features
from bev_perception.ops.regions.mask_candidates import mask_candidates
from bev_perception.ops.regions.matrix_nms import matrix_nms
from bev_perception.ops.regions.paint_masks import paint_masks
from bev_perception.ops.regions.propose import propose
from bev_perception.ops.regions.roi_align import roi_align
from bev_perception.ops.top_k import top_k

DOMAIN, VERSION = "bev_perception", "1"
HALF = Parameter("fp16", Parameter.KEYWORD_ONLY, default=True, annotation=bool)
"""An attribute of every node: whether its feature maps are in FP16, or else in FP32."""
Attribute = int | float | str

_FUNCTIONS = (
    *(preprocess_pixels, lift_pool, align, top_k, decode, rotated_nms),
    *(fill_depth, back_project, sample_pixels, normals, gather_points, point_features),
    *(doubled_taps, farthest_points, ball_query, group, three_nearest, interpolate),
    *(cast_votes, find_instances, mean_shift, regroup),
    *(propose, roi_align, class_boxes, box_nms),
    *(grid_features, mask_candidates, matrix_nms, paint_masks),
)
CONTRACTS: list[Contract] = [vars(function)["contract"] for function in _FUNCTIONS]


def node_name(contract: Contract) -> str:
    """TensorRT's parser goes by the name alone, and would take TopK or RoiAlign for ONNX's own."""
    return f"Bev{contract.name}"


def attribute_types(contract: Contract) -> dict[str, type[Attribute]]:
    """What is no number is JSON."""
    plain: dict[object, type[Attribute]] = {int: int, bool: int, float: float}
    return {each.name: plain.get(each.annotation, str) for each in (*contract.settings, HALF)}


def as_attributes(contract: Contract, settings: Mapping[str, Any]) -> dict[str, Attribute]:
    kinds = attribute_types(contract)
    return {
        name: json.dumps(value, default=lambda array: array.tolist())
        if kinds[name] is str
        else kinds[name](value)
        for name, value in settings.items()
    }


def as_settings(contract: Contract, attributes: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """With `fp16` apart."""
    settings, kinds = {}, attribute_types(contract)
    for each in (*contract.settings, HALF):
        try:
            if each.name not in attributes and each.default is not each.empty:
                settings[each.name] = each.default
            elif kinds[each.name] is not str:
                settings[each.name] = each.annotation(attributes[each.name])
            elif each.annotation == Array:
                settings[each.name] = np.array(json.loads(attributes[each.name]), float)
            else:
                settings[each.name] = TypeAdapter(each.annotation).validate_json(
                    attributes[each.name]
                )
        except (KeyError, ValueError) as error:
            raise PerceptionError(f"{node_name(contract)} lacks a valid {each.name!r}") from error
    return settings, settings.pop(HALF.name)


def dtype_of(kind: Kind, half: bool) -> np.dtype[Any]:
    return np.dtype(("float16" if half else "float32") if kind == REAL else kind.value)


def tensor_shape(buffer: Any) -> tuple[int, ...]:
    """A plugin can have neither structures nor bytes, so those are counted in 32-bit words."""
    if buffer.dtype.names:
        return *buffer.shape, buffer.dtype.itemsize // 4
    return (
        (*buffer.shape[:-1], buffer.shape[-1] // 4) if buffer.dtype.itemsize == 1 else buffer.shape
    )
