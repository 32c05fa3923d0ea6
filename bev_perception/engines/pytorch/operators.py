"""The ONNX operators of this package's networks, as PyTorch functions.

Only the forms that the exporter writes are covered. A stage's self-check catches any other.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.engines.pytorch.kernels import Kernels
from bev_perception.errors import PerceptionError

Attributes = dict[str, Any]


def operator(op_type: str, attributes: Attributes, kernels: Kernels) -> Callable[..., Tensor]:
    match op_type:
        case "Add":
            return torch.add
        case "BatchNormalization":
            return lambda x, scale, shift, mean, variance: functional.batch_norm(
                x, mean, variance, scale, shift, eps=attributes.get("epsilon", 1e-5)
            )
        case "Cast":
            return Tensor.half
        case "Concat":
            return lambda *parts: torch.cat(parts, attributes["axis"])
        case "Conv":
            return partial(_convolve, attributes, kernels)
        case "Gemm":
            return functional.linear
        case "GroupNorm":
            return lambda x, weight, bias: torch.group_norm(x, 32, weight.flatten(), bias.flatten())
        case "MatMul":
            return lambda a, b, out=None: torch.matmul(a, b, out=out)
        case "MaxPool":
            stride, padding, dilation, _ = window(attributes)
            return lambda x: kernels.max_pool(
                x, attributes["kernel_shape"], stride, padding, dilation
            )
        case "Mul":
            return kernels.multiply
        case "ReduceMax":
            return _maximum
        case "ReduceMean":
            return partial(_mean, bool(attributes.get("keepdims", 1)))
        case "Relu":
            return torch.relu
        case "Reshape":
            return torch.reshape
        case "Resize":
            return partial(_resize, attributes, kernels)
        case "Sigmoid":
            return torch.sigmoid
        case "Slice":
            return _slice
        case "Transpose":
            return lambda x: x.permute(attributes["perm"])
        case "Unsqueeze":
            return _unsqueeze
    raise PerceptionError(f"the torch engine cannot run the ONNX operator {op_type}")


def convolve_add_relu(attributes: Attributes) -> Callable[..., Tensor]:
    settings = window(attributes)

    def run(x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None) -> Tensor:
        if not x.is_cuda:
            plain = torch.conv2d(x, weight, bias, *settings)
            return torch.relu(plain if residual is None else plain + residual)
        if residual is not None and residual.numel() == len(weight):
            bias, residual = residual.flatten() if bias is None else bias + residual.flatten(), None
        if (
            residual is None
            and x.shape[2:] == weight.shape[2:] == (1, 1)
            and settings == window({})
        ):
            return functional.linear(x.flatten(1), weight.flatten(1), bias).relu_()[..., None, None]
        if residual is None:
            return torch.cudnn_convolution_relu(x, weight, bias, *settings)
        return torch.cudnn_convolution_add_relu(x, weight, residual, 1, bias, *settings)

    return run


def _convolve(
    attributes: Attributes,
    kernels: Kernels,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`out` is [batch, row, column, channel], and is used if that saves a pass."""
    if bias is None:
        return torch.conv2d(x, weight, None, *window(attributes))
    if weight.shape[2:] != (1, 1) or window(attributes) != window({}):
        return kernels.add_bias(torch.conv2d(x, weight, None, *window(attributes)), bias, out)
    # A matrix product adds the bias for free.
    pixels, rows = x.permute(0, 2, 3, 1), None if out is None else out.flatten(0, 2)
    product = torch.addmm(bias, pixels.flatten(0, 2), weight.flatten(1).T, out=rows)
    return product.unflatten(0, pixels.shape[:3]).permute(0, 3, 1, 2)


def _mean(keep: bool, x: Tensor, axes: list[int]) -> Tensor:
    """An axis at a time, which gives the GPU more to do at once."""
    for axis in axes:
        x = x.mean(axis, keepdim=True) if x.shape[axis] > 1 else x
    return x if keep else x.squeeze(axes)


def _maximum(x: Tensor, axes: list[int]) -> Tensor:
    """Channels last, which is several times as fast."""
    return x.permute(0, 2, 3, 1).amax([axis - 1 for axis in axes], True).permute(0, 3, 1, 2)


def window(attributes: Attributes) -> tuple[list[int], list[int], list[int], int]:
    """Stride, padding, dilation and groups."""
    return (
        attributes.get("strides", [1, 1]),
        attributes.get("pads", [0, 0])[:2],
        attributes.get("dilations", [1, 1]),
        attributes.get("group", 1),
    )


def _resize(
    attributes: Attributes, kernels: Kernels, x: Tensor, _region: None, scales: list[float]
) -> Tensor:
    corners = attributes["coordinate_transformation_mode"] == b"align_corners"
    mode = "nearest" if attributes["mode"] == b"nearest" else "bilinear"
    return kernels.enlarge(x, scales[2:], mode, corners)


def _slice(
    x: Tensor, starts: list[int], ends: list[int], axes: list[int], _steps: object = None
) -> Tensor:
    for start, end, axis in zip(starts, ends, axes, strict=True):
        x = x.narrow(axis, start, min(end, x.shape[axis]) - start)
    return x


def _unsqueeze(x: Tensor, axes: list[int]) -> Tensor:
    for axis in sorted(axes):
        x = x.unsqueeze(axis)
    return x
