import numpy as np
from hypothesis import strategies as st

from bev_perception.ops.program import Program

randoms = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def halves(values):
    """FP32 values that FP16 holds exactly."""
    return values.astype(np.float16).astype(np.float32)


def run(gpu, operator, arrays, *settings, features=0):
    """An operator's result, on the CPU if `gpu` is None. The first `features` arrays are maps.

    It runs twice, since kernels must leave their scratch memory ready for the next frame.
    """
    program = Program(gpu)
    typed = [array.astype(program.real) for array in arrays[:features]] + arrays[features:]
    output = operator(program, *map(program.constant, typed), *settings)
    program.prepare()
    results = []
    for _ in range(2):
        poison = np.full(output.dtype.itemsize, 0x7F, np.uint8).view(output.dtype)
        program.write(output, poison)
        program.run()
        results.append(program.read(output))
    assert results[0].tobytes() == results[1].tobytes()
    return results[0]
