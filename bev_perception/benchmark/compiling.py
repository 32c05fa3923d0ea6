"""PyTorch at its quickest, for the baselines."""

import logging
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import torch
import torch._dynamo
import torch._inductor.config

logger = logging.getLogger(__name__)


def can_compile(device: str) -> bool:
    missing = [name for name in ("torchvision", "triton") if not find_spec(name)]
    if device == "cuda" and missing:
        logger.warning("Install %s to time the compiled baseline too", " and ".join(missing))
    return device == "cuda" and not missing


def compiled(function: Callable[..., Any], device: str) -> Any:
    """On a GPU: frozen, and as a CUDA graph whose next run overwrites its results."""
    if device != "cuda":
        return function
    torch._dynamo.config.cache_size_limit = 256  # Past it, further shapes would run eagerly.
    torch._inductor.config.freezing = True  # As an option, it would come too late for tracing.
    return torch.compile(function, dynamic=False, mode="reduce-overhead")
