"""The ONNX nodes of this package's stages, as PyTorch functions.

Only the forms that the exporter writes are covered. A stage's self-check catches any other.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.engines.pytorch.convolution import Attributes, Window, convolve
from bev_perception.engines.pytorch.kernels import Kernels, group_norm
from bev_perception.errors import PerceptionError


def node_function(op_type: str, attributes: Attributes, kernels: Kernels) -> Callable[..., Tensor]:
    """Return the function that computes a node's output from its inputs, in ONNX's order."""
    match op_type:
        case "Add":
            return torch.add
        case "BatchNormalization":
            return partial(_batch_norm, attributes)
        case "Cast":  # The only casts are those that `gpu_graph` adds.
            return Tensor.half
        case "Concat":
            return lambda *parts: torch.cat(parts, attributes["axis"])
        case "Conv":
            return partial(convolve, kernels, Window.of(attributes))
        case "Gemm":
            return functional.linear
        case "GroupNorm":
            return group_norm
        case "MatMul":
            return lambda left, right, out=None: torch.matmul(left, right, out=out)
        case "MaxPool":
            return partial(_max_pool, kernels, attributes)
        case "Mul":
            return kernels.multiply
        case "ReduceMax":
            return _maximum
        case "ReduceMean":
            return partial(_mean, attributes)
        case "Relu":
            return torch.relu
        case "Reshape":
            return torch.reshape
        case "Resize":
            return partial(_resize, kernels, attributes)
        case "Sigmoid":
            return torch.sigmoid
        case "Slice":
            return _slice
        case "Transpose":
            return lambda x: x.permute(attributes["perm"])
        case "Unsqueeze":
            return _unsqueeze
    raise PerceptionError(f"the torch engine cannot run the ONNX operator {op_type}")


def _batch_norm(
    attributes: Attributes, x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor
) -> Tensor:
    epsilon = attributes.get("epsilon", 1e-5)
    return functional.batch_norm(x, mean, variance, scale, shift, eps=epsilon)


def _max_pool(kernels: Kernels, attributes: Attributes, x: Tensor) -> Tensor:
    size = attributes["kernel_shape"]
    window = Window.of(attributes)
    return kernels.max_pool(x, size, window.stride, window.padding, window.dilation)


def _maximum(x: Tensor, axes: list[int]) -> Tensor:
    """Take the maximum over rows or columns with channels last, which is several times as fast."""
    channels_last = x.permute(0, 2, 3, 1)
    moved_axes = [axis - 1 for axis in axes]
    return channels_last.amax(moved_axes, keepdim=True).permute(0, 3, 1, 2)


def _mean(attributes: Attributes, x: Tensor, axes: list[int]) -> Tensor:
    """Take the mean over one axis at a time, which gives the GPU more to do at once."""
    for axis in axes:
        if x.shape[axis] > 1:
            x = x.mean(axis, keepdim=True)
    if attributes.get("keepdims", 1):
        return x
    return x.squeeze(axes)


def _resize(
    kernels: Kernels, attributes: Attributes, x: Tensor, _region: None, scales: list[float]
) -> Tensor:
    align_corners = attributes["coordinate_transformation_mode"] == b"align_corners"
    mode = "nearest" if attributes["mode"] == b"nearest" else "bilinear"
    return kernels.enlarge(x, scales[2:], mode, align_corners)


def _slice(
    x: Tensor, starts: list[int], ends: list[int], axes: list[int], _steps: object = None
) -> Tensor:
    for start, end, axis in zip(starts, ends, axes, strict=True):
        length = min(end, x.shape[axis]) - start
        x = x.narrow(axis, start, length)
    return x


def _unsqueeze(x: Tensor, axes: list[int]) -> Tensor:
    for axis in sorted(axes):
        x = x.unsqueeze(axis)
    return x
