import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.engines.torch_kernels import Kernels

LAYERS = {
    "norm": lambda kernels, x, w, b: kernels.group_norm_relu(x, w, b),
    "nearest": lambda kernels, x, w, b: kernels.enlarge(x, [2, 3], "nearest", False),
    "bilinear": lambda kernels, x, w, b: kernels.enlarge(x, [2, 2], "bilinear", False),
    "corners": lambda kernels, x, w, b: kernels.enlarge(x, [4, 4], "bilinear", True),
    "pool": lambda kernels, x, w, b: kernels.max_pool(x, [3, 3], [2, 2], [1, 1], [1, 1]),
    "bias": lambda kernels, x, w, b: kernels.add_bias(x.clone(), b),
}


@pytest.mark.gpu
@given(
    st.sampled_from([32, 128, 512]),
    st.integers(2, 150),
    st.integers(1, 150),
    st.sampled_from([torch.float16, torch.float32]),
)
@pytest.mark.parametrize("layer", LAYERS)
def test_each_kernel_equals_pytorch(gpu, layer, channels, height, width, dtype):
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    torch.manual_seed(height)
    with torch.cuda.stream(torch.cuda.ExternalStream(gpu.stream_handle)):
        x = (1 + torch.randn(2, height, width, channels, device="cuda")).permute(0, 3, 1, 2)
        inputs = [each.to(dtype) for each in (x, *torch.randn(2, channels, device="cuda"))]
        ours = LAYERS[layer](Kernels(gpu), *inputs)
        expected = LAYERS[layer](Kernels(None), *(each.float() for each in inputs))
        torch.testing.assert_close(ours.float(), expected, rtol=torch.finfo(dtype).eps, atol=2e-4)
