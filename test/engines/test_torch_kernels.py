import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.engines.torch_kernels import Kernels, stem_weights

LAYERS = {
    "norm": lambda kernels, x, w, b: kernels.group_norm_relu(x, w, b),
    "nearest": lambda kernels, x, w, b: kernels.enlarge(x, [2, 3], "nearest", False),
    "bilinear": lambda kernels, x, w, b: kernels.enlarge(x, [2, 2], "bilinear", False),
    "corners": lambda kernels, x, w, b: kernels.enlarge(x, [4, 4], "bilinear", True),
    "pool": lambda kernels, x, w, b: kernels.max_pool(x, [3, 3], [2, 2], [1, 1], [1, 1]),
    "bias": lambda kernels, x, w, b: kernels.add_bias(x.clone(), b),
    "taps": lambda kernels, x, w, b: kernels.sum_taps(nine(x), 1, 6, b[:16], True),
    "enlarged taps": lambda kernels, x, w, b: kernels.sum_taps(nine(x), 4, 1, None, False),
}


def nine(x):
    taps = x.repeat(1, 5, 1, 1)[:, :144, :20, :30]
    return taps.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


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
        expected = LAYERS[layer](Kernels(None), *(each.float().cpu() for each in inputs))
        torch.testing.assert_close(
            ours.float().cpu(), expected, rtol=torch.finfo(dtype).eps, atol=2e-4
        )


@pytest.mark.gpu
@given(st.integers(1, 3), st.integers(2, 140), st.integers(1, 70))
def test_the_stem_equals_its_three_layers(gpu, batch, height, half_width):
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    torch.manual_seed(height)
    x = torch.randn(batch, height, 2 * half_width, 3).half().permute(0, 3, 1, 2)
    weight, bias = (torch.randn(64, 3, 7, 7) / 12).half(), torch.randn(64).half()
    convolved = torch.conv2d(x.float(), weight.float(), bias.float(), 2, 3)
    with torch.cuda.stream(torch.cuda.ExternalStream(gpu.stream_handle)):
        ours = Kernels(gpu).stem(x.cuda(), stem_weights(weight).cuda(), bias.cuda()).cpu()
    expected = torch.max_pool2d(convolved.relu(), 3, 2, 1)
    torch.testing.assert_close(ours.float(), expected, rtol=1e-3, atol=1e-4)
