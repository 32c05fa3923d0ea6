"""The node, with a GPU that fails at its second frame. Without a GPU, the error is made up."""

import sys
from contextlib import suppress

from bev_perception.bevdet.detector import Detector
from bev_perception.errors import GpuError
from bev_perception.ros.bevdet_node import bevdet_node
from bev_perception.ros.process import run_node

detect = Detector.detect


def detect_once(detector, *arguments):
    if len(detector.history):
        if not detector.engine.gpu:
            raise GpuError("CUDA failed with CUDA_ERROR_ASSERT")
        import torch

        with suppress(RuntimeError):  # An index out of range trips an assertion in a kernel.
            torch.zeros(1, device="cuda")[torch.tensor([9], device="cuda")].item()
    return detect(detector, *arguments)


Detector.detect = detect_once
sys.exit(run_node(bevdet_node))
