"""How loops are compiled with Numba, kept on disk, and run on several threads."""

import threading
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import overload

from fvtf.console import announce, console
from fvtf.process import threads

WORTH_A_THREAD = 20_000  # events
_thread = threading.local()
# Kernels allocate nothing, so they can do without reference counts, which threads would contend for.
# The option is private. With the counts, the Kalman filter takes twice the processor time.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINE: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
inline: Callable[[Any], Any] = numba.njit(**_INLINE, **_OPTIONS)


class _Cache(FunctionCache):
    """Numba's cache of compiled code, with two changes.

    The class is private. With `cache=True`, `fvtf predict` on ten rows takes a third more processor time.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first ready the whole compiler, which takes as long as the rest of a small command."""
        found = self._load_overload(sig, target_context)
        if found is None and console.is_terminal:
            announce("Compiling for this machine, which is done once and takes some seconds.")
        return found

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        """Numba would notice a change only in the kernel's own file, and not in the files beside it that it calls."""
        sources = sorted(Path(self._py_func.__code__.co_filename).parent.glob("*.py"))
        return *super()._index_key(sig, codegen), zlib.crc32(b"".join(map(Path.read_bytes, sources)))


def kernel(function: Callable) -> Any:
    """Compile a function that Python calls. It runs without the interpreter's lock."""
    compiled: Any = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # no folder can be written, as in a read-only container: each process compiles
        compiled._cache = _Cache(function)
    return compiled


def inline_as(function: Callable, body: Callable) -> Any:
    """Python calls `function` itself, and in a kernel a call to it compiles to `body`."""
    options: Any = _INLINE | _OPTIONS
    overload(function, jit_options=options, strict=False)(lambda *_: body)
    return function


def spread(work: Callable[[int, int], None], size: int, cost: np.ndarray | None = None) -> None:
    """Run `work(first, end)` over 0 to `size`, on the threads that one step may use. `cost` is cumulative."""
    whole = size if cost is None else int(cost[-1]) if size else 0
    count = min(threads(), whole // WORTH_A_THREAD)
    if count < 2 or hasattr(_thread, "busy"):  # work that is already spread is not spread again
        work(0, size)
        return
    marks = np.linspace(0, whole, 4 * count + 1)[1:-1]
    cuts = marks.astype(np.int64) if cost is None else np.searchsorted(cost, marks)
    with ThreadPoolExecutor(count, initializer=lambda: setattr(_thread, "busy", True)) as pool:
        list(pool.map(lambda part: work(*part), pairwise([0, *cuts.tolist(), size])))


def in_blocks(work: Callable[[slice], None], size: int, block: int, cost: float = 1) -> None:
    """Run `work(rows)` on each `block` of rows, as `spread` does. A row costs as much as so many events."""

    def run(first: int, end: int) -> None:
        for start in range(first * block, end * block, block):
            work(slice(start, start + block))

    if size <= block:
        work(slice(size))
    else:
        count = -(-size // block)
        spread(run, count, np.arange(1, 1 + count) * block * cost)
