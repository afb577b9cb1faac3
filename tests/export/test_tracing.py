"""A traced formula gives in ONNX Runtime what it gives in NumPy."""

import numpy as np
import onnxruntime
import pytest

from fvtf.export.writing import write
from fvtf.tracing import INPUT, SparseTable, Traced

WHOLE = np.array([[-7, 7, 0], [2**40 + 1, -(2**40) - 1, 5], [2**31, 2**32 - 1, 2**62], [3, 4, -1]])


def run(formula, rows, path):
    given = Traced(np.zeros_like(rows[:1]), INPUT, name="rows")
    write([given], formula(given), path)
    return onnxruntime.InferenceSession(path).run(None, {"rows": rows})[0]


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: x // np.array([2, 3, 7]),
        lambda x: np.remainder(x, 5, out=x + 0, where=np.array([True, False, True])),
        lambda x: x.clip(0, np.array([6, 2**28, 2**33])),
        lambda x: ((x != 0) & (x < 5)).cumsum(1),
        lambda x: np.add.reduceat(x % 100, [0, 2], axis=1),
        lambda x: np.vstack([x.T[[2, 0]] % 9, (x % 4 / 2).round().sum(1)[None]], dtype=np.float32).T,
        lambda x: np.stack(np.unstack(x[:, None, 1:], axis=2), 1).reshape(-1, 2),
    ],
)
def test_a_formula(formula, tmp_path):
    np.testing.assert_array_equal(run(formula, WHOLE, tmp_path / "graph.onnx"), formula(WHOLE), strict=True)


@pytest.mark.parametrize("keys", [[], [0], [0, 4, 5, 6, 2**40 + 1]])
def test_a_sparse_table_gives_zero_for_a_key_that_it_lacks(keys, tmp_path):
    table = SparseTable(np.array(keys, np.int64), np.array(keys, np.int64) + 1)
    found = run(lambda x: table[x][1], abs(WHOLE), tmp_path / "graph.onnx")
    np.testing.assert_array_equal(found, np.isin(abs(WHOLE), keys) * (abs(WHOLE) + 1))


@pytest.mark.parametrize("formula", [len, bool, np.sort, np.sin, lambda x: WHOLE[x]])
def test_what_cannot_be_traced_is_refused(formula):
    with pytest.raises(TypeError):
        formula(Traced(np.zeros(1, np.int64), INPUT, name="rows"))
