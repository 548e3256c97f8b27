"""When glibc returns freed memory to the system: not between steps, but after a checkpoint."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's parameters


def keep_freed_memory() -> None:
    """Or each training step would fault its pages in again."""
    if _GLIBC:
        _GLIBC.mallopt(_TRIM_THRESHOLD, 128 << 20)
        _GLIBC.mallopt(_MMAP_THRESHOLD, 16 << 20)


def return_freed_memory() -> None:
    """Also the gaps that growing tables leave in the heap, which reach hundreds of megabytes."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
