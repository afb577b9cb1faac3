"""How loops are compiled with Numba, kept on disk, and run on several threads."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

WORTH_A_THREAD = 20_000  # events
_thread = threading.local()
# Kernels allocate nothing, so they can do without reference counts, which threads would contend for.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINE: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
inline: Callable[[Any], Any] = numba.njit(**_INLINE, **_OPTIONS)


class _Cache(FunctionCache):
    """Numba's own first readies the whole compiler, which takes longer than a small command and is not needed."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return self._load_overload(sig, target_context)


def kernel(function: Callable) -> Any:
    """Compile a function that Python calls. It runs without the interpreter's lock."""
    compiled: Any = numba.njit(function, nogil=True, **_OPTIONS)
    compiled._cache = _Cache(function)
    return compiled


def spread(work: Callable[[int, int], None], size: int, cost: np.ndarray | None = None) -> None:
    """Run `work(first, end)` over 0 to `size`, on all cores or OMP_NUM_THREADS of them. `cost` is cumulative."""
    whole = size if cost is None else int(cost[-1]) if size else 0
    cores = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    threads = min(cores, whole // WORTH_A_THREAD)
    if threads < 2 or hasattr(_thread, "busy"):  # work that is already spread is not spread again
        work(0, size)
        return
    marks = np.linspace(0, whole, 4 * threads + 1)[1:-1]
    cuts = marks.astype(np.int64) if cost is None else np.searchsorted(cost, marks)
    with ThreadPoolExecutor(threads, initializer=lambda: setattr(_thread, "busy", True)) as pool:
        list(pool.map(lambda part: work(*part), pairwise([0, *cuts.tolist(), size])))
