"""Compiles the baselines, so that they show PyTorch at its quickest."""

import logging
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import torch
import torch._dynamo
import torch._inductor.config

logger = logging.getLogger(__name__)


def can_compile(device: str) -> bool:
    """Return whether a baseline can be compiled for a device, and warn of missing libraries."""
    if device != "cuda":
        return False
    missing = [name for name in ("torchvision", "triton") if not find_spec(name)]
    if missing:
        logger.warning("Install %s to time the compiled baseline too", " and ".join(missing))
    return not missing


def compiled(function: Callable[..., Any], device: str) -> Any:
    """Return a function compiled for the GPU, or unchanged for any other device.

    It has frozen weights, and runs as a CUDA graph whose next run overwrites its results.
    """
    if device != "cuda":
        return function
    torch._dynamo.config.cache_size_limit = 256  # Past it, further shapes would run eagerly.
    torch._inductor.config.freezing = True  # As an option, it would come too late for tracing.
    return torch.compile(function, dynamic=False, mode="reduce-overhead")
