"""The C library's allocator."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """glibc would return each step's memory to the system, and the next step would fault it in page by page."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # as in malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**28)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
