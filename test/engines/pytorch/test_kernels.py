import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.engines.pytorch.junction import junction_weights, next_map, wide_map
from bev_perception.engines.pytorch.kernels import Kernels
from bev_perception.engines.pytorch.stem import stem_weights

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.usefixtures("torch_gpu"),
]
LAYERS = {
    "norm": lambda kernels, x, w, b: kernels.group_norm_relu(x, w, b),
    "nearest": lambda kernels, x, w, b: kernels.enlarge(x, [2, 3], "nearest", False),
    "bilinear": lambda kernels, x, w, b: kernels.enlarge(x, [2, 2], "bilinear", False),
    "corners": lambda kernels, x, w, b: kernels.enlarge(x, [4, 4], "bilinear", True),
    "pool": lambda kernels, x, w, b: kernels.max_pool(x, [3, 3], [2, 2], [1, 1], [1, 1]),
    "bias": lambda kernels, x, w, b: kernels.add_bias(x.clone(), b),
    "taps": lambda kernels, x, w, b: kernels.sum_taps(nine(x), 1, 6, b[:16], True),
    "residual": lambda kernels, x, w, b: kernels.sum_taps(
        nine(x), 1, 1, None, True, nine(x)[:, 5:21]
    ),
    "enlarged taps": lambda kernels, x, w, b: kernels.sum_taps(nine(x), 4, 1, None, False),
    "doubled taps": lambda kernels, x, w, b: kernels.sum_taps(
        nine(x, 72), 2, 1, b.repeat(3)[:72], True
    ),
    "gate": lambda kernels, x, w, b: kernels.multiply(x, torch.stack([w, b])[..., None, None]),
}


def nine(x, outputs=16):
    taps = x[..., :20, :50].repeat(1, 21, 1, 1)[:, : 9 * outputs]
    return taps.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


@given(
    st.sampled_from([32, 128, 512]),
    st.integers(2, 150),
    st.integers(1, 150),
    st.sampled_from([torch.float16, torch.float32]),
)
@pytest.mark.parametrize("layer", LAYERS)
def test_each_kernel_equals_pytorch(gpu, layer, channels, height, width, dtype):
    torch.manual_seed(height)
    with torch.cuda.stream(torch.cuda.ExternalStream(gpu.stream_handle)):
        x = (1 + torch.randn(2, height, width, channels, device="cuda")).permute(0, 3, 1, 2)
        inputs = [each.to(dtype) for each in (x, *torch.randn(2, channels, device="cuda"))]
        ours = LAYERS[layer](Kernels(gpu), *inputs)
        expected = LAYERS[layer](Kernels(None), *(each.float().cpu() for each in inputs))
        torch.testing.assert_close(
            ours.float().cpu(), expected, rtol=torch.finfo(dtype).eps, atol=2e-4
        )


@given(st.integers(1, 3), st.integers(2, 140), st.integers(1, 70))
def test_the_stem_equals_its_three_layers(gpu, batch, height, half_width):
    torch.manual_seed(height)
    x = torch.randn(batch, height, 2 * half_width, 3).half().permute(0, 3, 1, 2)
    weight, bias = (torch.randn(64, 3, 7, 7) / 12).half(), torch.randn(64).half()
    convolved = torch.conv2d(x.float(), weight.float(), bias.float(), 2, 3)
    with torch.cuda.stream(torch.cuda.ExternalStream(gpu.stream_handle)):
        ours = Kernels(gpu).stem(x.cuda(), stem_weights(weight).cuda(), bias.cuda()).cpu()
    expected = torch.max_pool2d(convolved.relu(), 3, 2, 1)
    torch.testing.assert_close(ours.float(), expected, rtol=1e-3, atol=1e-4)


@given(st.integers(1, 3), st.integers(1, 150), st.integers(1, 150))
@pytest.mark.parametrize(("shortcut", "next_width"), [(64, 64), (256, 64), (256, 128)])
def test_a_junction_equals_its_layers(gpu, shortcut, next_width, batch, height, width):
    torch.manual_seed(height)
    maps = [torch.randn(batch, height, width, n).half().permute(0, 3, 1, 2) for n in (64, shortcut)]
    x, added = (torch.cat(maps, 1), 0) if shortcut == 64 else maps
    sizes = (256, x.shape[1]), (next_width, 256)
    layers = [((torch.randn(*n, 1, 1) / 12).half(), torch.randn(n[0]).half()) for n in sizes]
    weights, biases = zip(*layers, strict=True)
    parameters = [junction_weights(*weights), *biases]
    with torch.cuda.stream(torch.cuda.ExternalStream(gpu.stream_handle)):
        both = Kernels(gpu).junction(*(each.cuda() for each in maps + parameters)).float().cpu()
    wide, narrow = wide_map(both), next_map(both)
    first, second = ([each.float() for each in layer] for layer in layers)
    expected = (torch.conv2d(x.float(), *first) + added).relu(), torch.conv2d(wide, *second).relu()
    torch.testing.assert_close((wide, narrow), expected, rtol=1e-3, atol=1e-4)
