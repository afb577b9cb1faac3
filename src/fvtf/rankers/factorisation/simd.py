"""A short float32 vector as a value in Numba kernels, held in the processor's vector registers.

Numba leaves loops of 8 to 32 steps over arrays mostly scalar, which makes fitting ten times slower. A vector has
+, − and × with another or with a number, and `v[k]`. Its length comes from `lanes`, a tuple of that length.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = extending.intrinsic  # Numba supplies the first argument of these functions
FLOAT, INDEX = ir.FloatType(), ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vector({count})")


@register_model(VectorType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(FLOAT, kind.count))


def _address(context: Any, builder: Any, signature: Any, values: Any, count: int) -> Any:
    """Of the row `values[1]` of the C-contiguous matrix `values[0]`."""
    matrix = context.make_array(signature.args[0])(context, builder, values[0])
    first = builder.mul(
        context.cast(builder, values[1], signature.args[1], types.intp), builder.extract_value(matrix.shape, 1)
    )
    return builder.bitcast(builder.gep(matrix.data, [first]), ir.VectorType(FLOAT, count).as_pointer())


def _is_matrix(kind: Any) -> bool:
    return kind.ndim == 2 and kind.layout == "C" and kind.dtype == types.float32


@intrinsic
def load(_: Any, matrix: Any, row: Any, lanes: Any) -> Any:
    """The leading numbers of a row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, len(lanes)), align=4)

    return (VectorType(len(lanes))(matrix, row, lanes), generate) if _is_matrix(matrix) else None


@intrinsic
def store(_: Any, matrix: Any, row: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector.count), align=4)

    return (types.none(matrix, row, vector), generate) if _is_matrix(matrix) else None


@intrinsic
def prefetch(_: Any, array: Any, row: Any) -> Any:
    """Ask for the start of a row, or for one element of a flat array, which will be loaded soon."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        held = context.make_array(array)(context, builder, values[0])
        offset = builder.mul(context.cast(builder, values[1], row, types.intp), builder.extract_value(held.strides, 0))
        address = cgutils.pointer_add(builder, held.data, offset, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, INDEX, INDEX, INDEX])
        ask = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(ask, [address, INDEX(0), INDEX(3), INDEX(1)])  # to read, into the nearest cache, of data

    return types.none(array, row), generate


@intrinsic
def zeros(_: Any, lanes: Any) -> Any:
    return VectorType(len(lanes))(lanes), lambda *_: ir.Constant(ir.VectorType(FLOAT, len(lanes)), None)


@intrinsic
def put(_: Any, vector: Any, place: Any, value: Any) -> Any:
    """The vector with one number replaced."""
    return vector(vector, types.intp, types.float32), lambda _, builder, __, v: builder.insert_element(v[0], v[2], v[1])


@intrinsic
def maximum(_: Any, one: Any, other: Any) -> Any:
    return one(one, other), lambda _, builder, __, v: builder.select(builder.fcmp_ordered(">", *v), *v)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(FLOAT, [FLOAT, values[0].type])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{vector.count}f32")
        return builder.call(reduce, [FLOAT(0), values[0]], fastmath=("fast",))

    return types.float32(vector), generate


@type_callable(operator.getitem)
def _type_getitem(_: Any) -> Callable:
    return lambda vector, place: types.float32 if isinstance(vector, VectorType) else None


@lower_builtin(operator.getitem, VectorType, types.Integer)
def _getitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


def _define(operation: Callable, instruction: str) -> None:
    @type_callable(operation)
    def _type(_: Any) -> Callable:
        return lambda left, right: next((kind for kind in (left, right) if isinstance(kind, VectorType)), None)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count, operands = signature.return_type.count, []
        for kind, value in zip(signature.args, values, strict=True):
            if not isinstance(kind, VectorType):
                blank = ir.Constant(ir.VectorType(FLOAT, count), None)
                first = builder.insert_element(blank, context.cast(builder, value, kind, types.float32), INDEX(0))
                value = builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(INDEX, count), None))
            operands.append(value)
        return getattr(builder, instruction)(*operands, flags=("fast",))

    for kinds in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(operation, *kinds)(generate)


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)
