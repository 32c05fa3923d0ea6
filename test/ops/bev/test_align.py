import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import affine_transform

from bev_perception.compute.program import Program
from bev_perception.ops.bev.align import align, save
from test.ops.running import halves, randoms

shapes = st.tuples(st.integers(1, 40), st.integers(1, 40), st.sampled_from([1, 6, 12, 80]))


def steps(random, shape, frames):
    """Each step's map, slots and warps. The last warp of all leaves the grid."""
    result = []
    for slot in range(3):
        angles, shifts = random.uniform(-4, 4, frames), random.normal(0, 6, (2, frames))
        rows = [
            [np.cos(angles), -np.sin(angles), shifts[0]],
            [np.sin(angles), np.cos(angles), shifts[1]],
        ]
        warps = np.moveaxis(np.float32(rows), -1, 0)
        warps[0] = np.eye(2, 3)
        slots = [slot, *random.integers(0, slot + 1, frames - 1)]
        result.append((halves(random.normal(size=(1, *shape))), np.int32(slots), warps))
    warps[-1, :, 2] = 1e12
    return result


def run_steps(gpu, sequence):
    program, (current, slots, warps) = Program(gpu), sequence[0]
    inputs = [program.constant(x) for x in (current.astype(program.feature_dtype), slots, warps)]
    stacked = align(program, save(program, *inputs[:2], capacity=3), *inputs[1:])
    program.prepare()
    for step in sequence:
        for buffer, values in zip(inputs, step, strict=True):
            program.write(buffer, values)
        program.run()
        yield program.read(stacked)


@given(randoms, shapes.map(lambda shape: (*shape[:2], 1)))
def test_numpy_samples_saved_maps_as_scipy_does(random, shape):
    sequence = steps(random, shape, 3)
    for stacked, (_, slots, warps) in zip(run_steps(None, sequence), sequence, strict=True):
        for frame, (slot, warp) in enumerate(zip(slots, warps, strict=True)):
            saved = sequence[slot][0][0, :, :, 0].T
            expected = affine_transform(saved, warp, order=1, mode="grid-constant").T
            np.testing.assert_allclose(stacked[0, :, :, frame], expected, atol=1e-4)


@pytest.mark.gpu
@given(random=randoms, shape=shapes, frames=st.integers(1, 9))
def test_kernel_equals_numpy(gpu, random, shape, frames):
    sequence = steps(random, shape, frames)
    actual, expected = list(run_steps(gpu, sequence)), list(run_steps(None, sequence))
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)
    assert not actual[-1][..., -shape[2] :].any()
