"""Arrays that record what NumPy code does with them, as ONNX operators. So an export runs the code that scores.

A `Traced` array has any number of rows, and knows its type and its other sizes from an example of one row. It has no
length and no truth. To index an ordinary array with it, make that array a `constant` first. So code that is traced
makes new arrays from whole ones: blocks of rows, threads and writing into a result belong to its caller.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, pairwise
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

INPUT, CONSTANT, NETWORK = "input", "constant", "network"  # the operators that are not ONNX's
END = 2**63 - 1  # of any axis

_numbers = count()


class Traced(NDArrayOperatorsMixin):
    """The result of one operator. Each has a higher `number` than its inputs."""

    def __init__(self, example: Any, operator: str, *inputs: Any, **attributes: Any) -> None:
        self.example, self.operator, self.attributes = np.asarray(example), operator, attributes
        self.inputs = [constant(each) for each in inputs]
        self.number, self.dtype, self.shape = next(_numbers), self.example.dtype, self.example.shape

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        """Nothing changes in place: `a += b` gives a new array."""
        if (ufunc, method) == (np.add, "reduceat"):
            return _sums_of_runs(*inputs, **options)
        if "where" in options:
            return np.where(options["where"], ufunc(*inputs), out[0])
        if method != "__call__" or options:
            return NotImplemented
        if ufunc in _COMPOSED:
            return _COMPOSED[ufunc](*inputs)
        return _alike(ufunc, _OPERATORS[ufunc], inputs) if ufunc in _OPERATORS else NotImplemented

    def __array_function__(self, function: Callable, _: Any, arguments: tuple, options: dict) -> Any:
        return _FUNCTIONS[function](*arguments, **options) if function in _FUNCTIONS else NotImplemented

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("A traced array has no values. Make what it indexes a constant.")

    def __bool__(self) -> bool:
        raise TypeError("A traced array has no values to branch on. Use np.where.")

    def __iter__(self) -> Iterator[Traced]:
        return (self[place] for place in range(self.shape[0]))

    def __getitem__(self, key: Any) -> Traced:
        """Whole numbers, slices, None, and at most one array of places."""
        result, axis = self, 0
        for part in key if isinstance(key, tuple) else (key,):
            before, axes = (slice(None),) * axis, np.array([axis])
            if part is None:
                result, axis = Traced(result.example[*before, None], "Unsqueeze", result, axes), axis + 1
            elif isinstance(part, slice):
                if part != slice(None):
                    bounds = np.array([[part.start or 0], [END if part.stop is None else part.stop], [part.step or 1]])
                    result = Traced(result.example[*before, part], "Slice", result, *bounds[:2], axes, bounds[2])
                axis += 1
            else:
                places = constant(part).astype(np.int64, casting="same_kind")
                result = Traced(result.example.take(places.example, axis), "Gather", result, places, axis=axis)
                axis += len(places.shape)
        return result

    def take(self, places: Any, axis: int = 0) -> Traced:
        return self[*[slice(None)] * axis, places]

    @property
    def T(self) -> Traced:
        return Traced(self.example.T, "Transpose", self)

    def astype(self, dtype: Any, casting: Any = "unsafe") -> Traced:
        if self.dtype == dtype:
            return self
        return Traced(self.example.astype(dtype, casting=casting), "Cast", self, to=np.dtype(dtype))

    def reshape(self, *shape: int) -> Traced:
        """The rows must be given as -1."""
        return Traced(self.example.reshape(shape), "Reshape", self, np.array(shape))

    def sum(self, axis: int) -> Traced:
        terms = self.astype(_wide(self.dtype, np.int8))
        return Traced(terms.example.sum(axis), "ReduceSum", terms, np.array([axis]), keepdims=0)

    def cumsum(self, axis: int) -> Traced:
        terms = self.astype(_wide(self.dtype, np.int8))
        return Traced(terms.example.cumsum(axis), "CumSum", terms, np.array(axis))

    def argmax(self, axis: int) -> Traced:
        return Traced(self.example.argmax(axis), "ArgMax", self.astype(np.float32), axis=axis, keepdims=0)

    def any(self) -> bool:
        """Scoring asks this only to skip work that no row needs, so a graph does that work."""
        return True

    def round(self) -> Any:
        return np.rint(self)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        raised = self if min is None else np.maximum(self, min)
        return raised if max is None else np.minimum(raised, max)


def constant(array: Any) -> Any:
    return array if isinstance(array, Traced) else Traced(array, CONSTANT)


class SparseTable:
    """A row of `values` for each of some keys, which are sorted, distinct and not negative."""

    def __init__(self, keys: np.ndarray, values: np.ndarray) -> None:
        self.keys = constant(np.append(-1, keys))
        self.values = constant(np.concatenate([np.zeros((1, *values.shape[1:]), values.dtype), values]))

    def __getitem__(self, keys: Any) -> tuple[Any, Any]:
        """Whether each key is held, and its values or else zeros. It is a binary search."""
        place, size = np.zeros_like(keys), self.keys.shape[0]
        while half := size // 2:
            probe, size = place + half, size - half
            place = np.where(self.keys[probe] <= keys, probe, place)
        found = self.keys[place] == keys
        return found, self.values[place * found]


def _example(value: Any) -> Any:
    return value.example if isinstance(value, Traced) else value


def _wide(*values: Any) -> np.dtype:
    """Their common type. ONNX Runtime lacks some operators for whole numbers of fewer than 64 bits."""
    dtype = np.result_type(*map(_example, values))
    return np.dtype(np.int64) if dtype.kind in "iu" else dtype


def _as(dtype: np.dtype, values: Sequence[Any]) -> list[Traced]:
    return [each.astype(dtype) if isinstance(each, Traced) else constant(np.asarray(each, dtype)) for each in values]


def _alike(function: Callable, operator: str, values: Sequence[Any]) -> Traced:
    """An operator whose inputs must have one type."""
    with np.errstate(all="ignore"):
        inputs = _as(_wide(*values, function(*map(_example, values))), values)
        return Traced(function(*map(_example, inputs)), operator, *inputs)


def _where(condition: Any, *choices: Any) -> Traced:
    inputs = constant(condition), *_as(_wide(*choices), choices)
    return Traced(np.where(*map(_example, inputs)), "Where", *inputs)


def _concatenate(arrays: Sequence[Any], axis: int = 0, dtype: Any = None) -> Traced:
    inputs = _as(dtype or _wide(*arrays), arrays)
    inputs = [each for each in inputs if each.shape[axis]] or inputs
    return Traced(np.concatenate([each.example for each in inputs], axis), "Concat", *inputs, axis=axis)


def _stack(arrays: Sequence[Traced], axis: int = 0) -> Traced:
    return _concatenate([each[*[slice(None)] * axis, None] for each in arrays], axis)


def _sums_of_runs(array: Traced, starts: Sequence[int], axis: int) -> Traced:
    runs = (array[*[slice(None)] * axis, slice(*run)] for run in pairwise([*starts, None]))
    return _stack([run.sum(axis) for run in runs], axis)


def _full_like(array: Traced, fill_value: Any) -> Traced:
    example, shape = np.full_like(array.example, fill_value), Traced(array.shape, "Shape", array)
    return Traced(example, "Expand", np.array(fill_value, array.dtype), shape)


def _take_along_axis(array: Traced, places: Traced, axis: int) -> Traced:
    example = np.take_along_axis(array.example, places.example, axis)
    return Traced(example, "GatherElements", array, places.astype(np.int64), axis=axis)


_OPERATORS = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.remainder: "Mod",
    np.negative: "Neg",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.tanh: "Tanh",
    np.floor: "Floor",
    np.rint: "Round",
    np.equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.invert: "Not",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
}
_COMPOSED: dict[np.ufunc, Callable] = {
    np.not_equal: lambda a, b: ~np.equal(a, b),
    np.floor_divide: lambda a, b: _alike(np.floor_divide, "Div", [a - a % b, b]),  # ONNX rounds towards zero
}
_FUNCTIONS: dict[Callable, Callable] = {
    np.where: _where,
    np.clip: Traced.clip,
    np.concatenate: _concatenate,
    np.vstack: _concatenate,
    np.hstack: partial(_concatenate, axis=1),
    np.stack: _stack,
    np.unstack: lambda array, axis: [array.take(place, axis) for place in range(array.shape[axis])],
    np.take_along_axis: _take_along_axis,
    np.full_like: _full_like,
    np.zeros_like: partial(_full_like, fill_value=0),
    np.ones_like: partial(_full_like, fill_value=1),
}
