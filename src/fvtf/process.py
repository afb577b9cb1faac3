"""The cores that this process may use, and the settings that only a program may change, never a library call."""

import ctypes
import math
import os
import platform
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

# How long a thread of PyTorch or LightGBM waits awake for another. OpenMP's own 300,000 are milliseconds at each of
# thousands of barriers, on a core that the awaited thread needs when the machine is busy.
SPINS = 3000
is_ours = False  # whether `take_over` was called


def take_over() -> None:
    """For the `fvtf` command, before it imports the libraries that read these settings."""
    global is_ours
    is_ours = True
    if "LOCAL_WORLD_SIZE" in os.environ or cores() < _visible_cores():  # else PyTorch knows best
        os.environ["OMP_NUM_THREADS"] = str(threads())
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS))
    warnings.filterwarnings("ignore", "Image size .* could be decompression bomb")  # io.pictures has its own limit


def one_blas_thread() -> None:
    """For a command that spreads its own work over the cores, where BLAS's threads would only contend for them."""
    if is_ours:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # read when NumPy is imported


def keep_freed_memory() -> None:
    """glibc would return each step's memory to the system, and the next step would fault it in page by page."""
    if is_ours and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # as in malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**28)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


@contextmanager
def without_importing(*packages: str) -> Iterator[None]:
    """In the `fvtf` command, those that are not loaded yet seem not to be installed."""
    hidden = [name for name in packages if is_ours and name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def threads() -> int:
    """How many one step may use: OMP_NUM_THREADS, or this worker's share of the cores."""
    workers = int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    from_torchrun = asked == "1" and workers > 1  # it sets that whatever the machine
    return max(1, int(asked) if asked.isdecimal() and not from_torchrun else cores() // workers)


@cache
def cores() -> int:
    """Those that this process may run on, within its container's quota."""
    return math.ceil(min(_visible_cores(), cpu_quota(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))))


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_quota(membership: Path, root: Path) -> float:
    """In cores: the least that the process's control group or one above it allows. Infinite where none has a limit."""
    quotas = [math.inf]
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # version 1, version 2
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # no limit is "max" or -1
                time, period = map(int, " ".join((root / controllers / folder / f).read_text() for f in files).split())
                quotas += [time / period] if time > 0 else []
    return min(quotas)
