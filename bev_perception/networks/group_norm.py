"""GroupNorm as a function of the ONNX file, which holds for any size and is easily fused."""

import onnx
import onnx.parser
import torch
from torch import Tensor, nn

DOMAIN = "bev_perception"
_FUNCTION = f"""
<domain: "{DOMAIN}", opset_import: ["" : 18]>
GroupNorm (x, weight, bias) => (y) {{
    groups = Constant <value_ints = [0, 32, -1]> ()
    ones = Constant <value_floats = {[1.0] * 32}> ()
    zeros = Constant <value_floats = {[0.0] * 32}> ()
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
    def __init__(self, layer: nn.GroupNorm) -> None:
        super().__init__()
        assert (layer.num_groups, layer.eps) == (32, 1e-5)
        self.weight, self.bias = (
            nn.Parameter(p[:, None, None]) for p in (layer.weight, layer.bias)
        )

    def forward(self, x: Tensor) -> Tensor:
        inputs = x, self.weight, self.bias
        return torch.onnx.ops.symbolic(
            f"{DOMAIN}::GroupNorm", inputs, dtype=x.dtype, shape=x.shape, version=1
        )


def define_group_norm(model: onnx.ModelProto) -> None:
    if any(node.op_type == "GroupNorm" for node in model.graph.node):
        model.functions.append(onnx.parser.parse_function(_FUNCTION))
