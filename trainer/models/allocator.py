"""A setting of the C allocator that speeds up models on a CPU."""

import ctypes
import platform

_GLIBC_TRIM_THRESHOLD, _GLIBC_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Stop glibc from returning large blocks at every step: faulting them in again takes a third of the time.

    This lasts for the life of the process, so the commands call it and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        allocator = ctypes.CDLL(None)
        allocator.mallopt(_GLIBC_MMAP_THRESHOLD, 2**28)
        allocator.mallopt(_GLIBC_TRIM_THRESHOLD, 2**29)
