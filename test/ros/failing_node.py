"""The node, with a GPU that fails in its second frame. Without a GPU, the error is made up."""

import sys
from contextlib import suppress
from itertools import count

from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.family import BevDetFamily
from bev_perception.errors import GpuError
from bev_perception.ros.model_node import run_family

launch, launches = Detector.launch, count()


def launch_once(detector, *arguments):
    if next(launches):
        if not detector.engine.gpu:
            raise GpuError("CUDA failed with CUDA_ERROR_ASSERT")
        import torch

        with suppress(RuntimeError):  # An index out of range trips an assertion in a kernel.
            torch.zeros(1, device="cuda")[torch.tensor([9], device="cuda")].item()
    return launch(detector, *arguments)


Detector.launch = launch_once
sys.exit(run_family(BevDetFamily()))
