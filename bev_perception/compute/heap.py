"""Settings of the C heap that keep the memory of one image for the next."""

import ctypes

# These two parameters of `mallopt` are numbered in glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3

_MIB = 1 << 20
_LARGEST_HEAP_BLOCK_BYTES = 32 * _MIB
"""The size from which a block is mapped by itself, and so returned as soon as it is freed."""
_KEPT_FREE_BYTES = 256 * _MIB
"""The free memory that may lie at the top of the heap before it is returned."""


def keep_freed_memory() -> None:
    """Stop glibc from handing large freed blocks back to the system.

    Faulting an image's memory in again takes as long as receiving the image.
    """
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK_BYTES)
    libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_FREE_BYTES)
