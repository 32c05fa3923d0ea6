"""The node, with a GPU that fails in its second frame. Without a GPU, the error is made up."""

import sys
from contextlib import suppress
from itertools import count

from bev_perception.errors import GpuError
from bev_perception.ops.program import Program
from bev_perception.ros.bevdet_node import bevdet_node
from bev_perception.ros.process import run_node

run, runs = Program.run, count()


def run_once(program):
    if next(runs):
        if not program.gpu:
            raise GpuError("CUDA failed with CUDA_ERROR_ASSERT")
        import torch

        with suppress(RuntimeError):  # An index out of range trips an assertion in a kernel.
            torch.zeros(1, device="cuda")[torch.tensor([9], device="cuda")].item()
    run(program)


Program.run = run_once
sys.exit(run_node(bevdet_node))
