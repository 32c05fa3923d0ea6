"""PyTorch at its quickest, for the baselines."""

from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
import torch._inductor.config


def compiled(function: Callable[..., Any], device: str) -> Any:
    """On a GPU: frozen, and as a CUDA graph whose next run overwrites its results."""
    if device != "cuda":
        return function
    torch._dynamo.config.cache_size_limit = 256  # Past it, further shapes would run eagerly.
    torch._inductor.config.freezing = True  # As an option, it would come too late for tracing.
    return torch.compile(function, dynamic=False, mode="reduce-overhead")
