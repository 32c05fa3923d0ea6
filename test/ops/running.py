import numpy as np
from hypothesis import strategies as st

from bev_perception.compute.program import Program

randoms = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def halves(values):
    """FP32 values that FP16 holds exactly."""
    return values.astype(np.float16).astype(np.float32)


def run(gpu, operator, arrays, *settings, features=0, full_precision=False):
    """An operator's result, on the CPU if `gpu` is None. The first `features` arrays are maps.

    It runs twice, since kernels must leave their scratch memory ready for the next frame.
    """
    program = Program(gpu, full_precision=full_precision)
    typed = [array.astype(program.feature_dtype) for array in arrays[:features]] + arrays[features:]
    output = operator(program, *map(program.constant, typed), *settings)
    outputs = output if isinstance(output, tuple) else (output,)
    program.prepare()
    results = []
    for _ in range(2):
        for each in outputs:
            program.write(each, np.full(each.dtype.itemsize, 0x7F, np.uint8).view(each.dtype))
        program.run()
        results.append([program.read(each) for each in outputs])
    assert [each.tobytes() for each in results[0]] == [each.tobytes() for each in results[1]]
    return results[0] if isinstance(output, tuple) else results[0][0]
