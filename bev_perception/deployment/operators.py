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

DOMAIN = "bev_perception"
"""The ONNX domain of the operators' nodes, and the namespace of their plugins."""
VERSION = "1"
HALF = Parameter("fp16", Parameter.KEYWORD_ONLY, default=True, annotation=bool)
"""The attribute that every node has: whether its feature maps are in FP16, rather than FP32."""
Attribute = int | float | str
"""The value of a node's attribute. A setting that is no plain number becomes JSON text."""

_NUMBER_TYPES: dict[object, type[Attribute]] = {int: int, bool: int, float: float}
"""The type of attribute that holds each type of setting that is a plain number."""
_WORD_BYTES = 4

_FUNCTIONS = (
    # These serve BEVDet.
    preprocess_pixels,
    lift_pool,
    align,
    top_k,
    decode,
    rotated_nms,
    # These serve PVN3D.
    fill_depth,
    back_project,
    sample_pixels,
    normals,
    gather_points,
    point_features,
    doubled_taps,
    farthest_points,
    ball_query,
    group,
    three_nearest,
    interpolate,
    cast_votes,
    find_instances,
    mean_shift,
    regroup,
    # These serve Faster R-CNN and SOLOv2.
    propose,
    roi_align,
    class_boxes,
    box_nms,
    grid_features,
    mask_candidates,
    matrix_nms,
    paint_masks,
)
CONTRACTS: list[Contract] = [vars(function)["contract"] for function in _FUNCTIONS]
"""The contract of every operator that can be a node, and so a plugin."""


def node_name(contract: Contract) -> str:
    """Return the name of an operator's node and plugin, such as BevLiftPool.

    TensorRT's parser goes by the name alone. Without the prefix, it would take TopK or RoiAlign for
    ONNX's own.
    """
    return f"Bev{contract.name}"


def attribute_types(contract: Contract) -> dict[str, type[Attribute]]:
    """Return the type of each attribute of an operator's node, by name."""
    return {
        setting.name: _NUMBER_TYPES.get(setting.annotation, str)
        for setting in (*contract.settings, HALF)
    }


def as_attributes(contract: Contract, settings: Mapping[str, Any]) -> dict[str, Attribute]:
    """Convert an operator's settings to the attributes of its node."""
    types = attribute_types(contract)
    attributes: dict[str, Attribute] = {}
    for name, value in settings.items():
        if types[name] is str:
            attributes[name] = json.dumps(value, default=lambda array: array.tolist())
        else:
            attributes[name] = types[name](value)
    return attributes


def as_settings(contract: Contract, attributes: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """Convert a node's attributes to its operator's settings. Return them, and `fp16` apart."""
    settings = {}
    for setting in (*contract.settings, HALF):
        try:
            settings[setting.name] = _read_setting(setting, attributes)
        except (KeyError, ValueError) as error:
            raise PerceptionError(
                f"{node_name(contract)} lacks a valid {setting.name!r}"
            ) from error
    half = settings.pop(HALF.name)
    return settings, half


def _read_setting(setting: Parameter, attributes: Mapping[str, Any]) -> Any:
    if setting.name not in attributes and setting.default is not Parameter.empty:
        return setting.default
    attribute = attributes[setting.name]
    if setting.annotation in _NUMBER_TYPES:
        return setting.annotation(attribute)
    if setting.annotation == Array:
        return np.array(json.loads(attribute), float)
    return TypeAdapter(setting.annotation).validate_json(attribute)


def dtype_of(kind: Kind, half: bool) -> np.dtype[Any]:
    """Return the type of a tensor of that kind. `half` says whether feature maps are in FP16."""
    if kind != REAL:
        return np.dtype(kind.value)
    return np.dtype("float16" if half else "float32")


def tensor_shape(buffer: Any) -> tuple[int, ...]:
    """Return the shape that a buffer has as a tensor of a graph.

    A plugin can have neither structures nor bytes, so those are counted in 32-bit words.
    """
    if buffer.dtype.names:
        return (*buffer.shape, buffer.dtype.itemsize // _WORD_BYTES)
    if buffer.dtype.itemsize == 1:
        return (*buffer.shape[:-1], buffer.shape[-1] // _WORD_BYTES)
    return buffer.shape
