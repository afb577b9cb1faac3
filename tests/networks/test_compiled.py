"""The cache of compiled kernels, which leans on Numba's private parts."""

import subprocess
import sys
import threading

import numpy as np

from fvtf.compiled import WORTH_A_THREAD, kernel, spread

MAIN = """
from helper import step
from fvtf.compiled import kernel

@kernel
def twice(x):
    return step(step(x))

print(twice(0), len(twice.stats.cache_hits))
"""


def test_a_kernel_is_kept_until_a_file_beside_it_changes(tmp_path):
    def run(step):
        code = f"from fvtf.compiled import inline\nstep = inline(lambda x: x + {step})\n"
        (tmp_path / "helper.py").write_text(code)
        return subprocess.check_output([sys.executable, "-B", tmp_path / "main.py"], text=True).split()

    (tmp_path / "main.py").write_text(MAIN)
    assert [run(1), run(1), run(5)] == [["2", "0"], ["2", "1"], ["10", "0"]]


def test_a_kernel_runs_where_it_cannot_be_kept():
    assert kernel(eval("lambda x: x + 1"))(1) == 2  # it has no file to be kept beside


def test_spread_work_covers_each_row_once_and_is_not_spread_again(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    done, threads = np.zeros(40 * WORTH_A_THREAD, int), set()

    def outer(first, end):
        def inner(low, high):
            done[first + low : first + high] += 1
            threads.add(threading.current_thread())

        spread(inner, end - first)

    spread(outer, len(done))
    assert (done == 1).all()
    assert len(threads) <= 2 and threading.current_thread() not in threads
