"""Convolutions through cuDNN or as matrix products, with what follows them for free."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from bev_perception.engines.pytorch.kernels import Kernels

Attributes = dict[str, Any]
"""The attributes of an ONNX node, by name."""


class Window(NamedTuple):
    """How a convolution or pooling slides over a map, in the order of PyTorch's arguments."""

    stride: list[int]
    padding: list[int]
    dilation: list[int]
    groups: int

    @classmethod
    def of(cls, attributes: Attributes) -> "Window":
        """Read the window from the attributes of a Conv or MaxPool node."""
        return cls(
            stride=attributes.get("strides", [1, 1]),
            padding=attributes.get("pads", [0, 0])[:2],
            dilation=attributes.get("dilations", [1, 1]),
            groups=attributes.get("group", 1),
        )

    @property
    def is_plain(self) -> bool:
        """Whether it has no stride, padding, dilation or groups."""
        return self == Window.of({})


def convolve(
    kernels: Kernels,
    window: Window,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Run a convolution that no ReLU follows.

    `out` is [batch, row, column, channel]. The result is written there if that saves a pass.
    """
    if bias is None:
        return torch.conv2d(x, weight, None, *window)
    if weight.shape[2:] != (1, 1) or not window.is_plain:
        unbiased = torch.conv2d(x, weight, None, *window)
        return kernels.add_bias(unbiased, bias, out)

    # A 1x1 convolution is a matrix product, which adds the bias for free.
    pixels = x.permute(0, 2, 3, 1)
    out_rows = None if out is None else out.flatten(0, 2)
    product = torch.addmm(bias, pixels.flatten(0, 2), weight.flatten(1).T, out=out_rows)
    return product.unflatten(0, pixels.shape[:3]).permute(0, 3, 1, 2)


def convolve_add_relu(
    window: Window, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None
) -> Tensor:
    """Convolve, add the residual if there is one, and rectify. On a GPU, cuDNN fuses the three."""
    if not x.is_cuda:
        result = torch.conv2d(x, weight, bias, *window)
        if residual is not None:
            result = result + residual
        return torch.relu(result)

    # A residual with one value for each channel can join the bias.
    if residual is not None and residual.numel() == len(weight):
        bias = residual.flatten() if bias is None else bias + residual.flatten()
        residual = None
    if residual is not None:
        return torch.cudnn_convolution_add_relu(x, weight, residual, 1, bias, *window)

    is_one_pixel = x.shape[2:] == weight.shape[2:] == (1, 1)
    if is_one_pixel and window.is_plain:
        features = functional.linear(x.flatten(1), weight.flatten(1), bias)
        return features.relu_()[..., None, None]
    return torch.cudnn_convolution_relu(x, weight, bias, *window)
