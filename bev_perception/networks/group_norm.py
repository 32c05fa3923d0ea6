"""GroupNorm as a function of the ONNX file, which holds for any size and is easily fused."""

import onnx
import onnx.parser
import torch
from torch import Tensor, nn

_DOMAIN = "bev_perception"
_GROUPS = 32
# An instance norm in FP32 (type 1), over a view in which each group is one channel.
_FUNCTION = f"""
<domain: "{_DOMAIN}", opset_import: ["" : 18]>
GroupNorm (x, weight, bias) => (y) {{
    groups = Constant <value_ints = [0, {_GROUPS}, -1]> ()
    ones = Constant <value_floats = {[1.0] * _GROUPS}> ()
    zeros = Constant <value_floats = {[0.0] * _GROUPS}> ()
    precise = Cast <to = 1> (x)
    grouped = Reshape (precise, groups)
    normalised = InstanceNormalization <epsilon = 0.00001> (grouped, ones, zeros)
    shape = Shape (x)
    reshaped = Reshape (normalised, shape)
    narrowed = CastLike (reshaped, x)
    scaled = Mul (narrowed, weight)
    y = Add (scaled, bias)
}}
"""


class ExportedGroupNorm(nn.Module):
    """A stand-in for a group norm, which is exported as one node that calls the function."""

    def __init__(self, layer: nn.GroupNorm) -> None:
        super().__init__()
        assert (layer.num_groups, layer.eps) == (_GROUPS, 1e-5)
        self.weight = nn.Parameter(layer.weight[:, None, None])
        self.bias = nn.Parameter(layer.bias[:, None, None])

    def forward(self, x: Tensor) -> Tensor:
        inputs = (x, self.weight, self.bias)
        return torch.onnx.ops.symbolic(
            f"{_DOMAIN}::GroupNorm", inputs, dtype=x.dtype, shape=x.shape, version=1
        )


def define_group_norm(model: onnx.ModelProto) -> None:
    """Add the function to an exported model, if any of its nodes calls it."""
    if any(node.op_type == "GroupNorm" for node in model.graph.node):
        model.functions.append(onnx.parser.parse_function(_FUNCTION))
