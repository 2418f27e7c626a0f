"""Vectors of eight numbers, and a matrix product made of them.

Left to itself, the compiler keeps loops over a few states scalar, and the sums of
longer ones in memory. BLAS spends much of a small product on packing it.

Nothing here checks bounds, and rows must be contiguous. Each function's Python body
says what it does, and runs when the JIT is off.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from .._data import Array
from ._compile import F, kernel

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(64)


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_vector = _Vector("skgm_vector")
_CELL = types.Array, types.Integer, types.Integer


def _compiled(result: Any, kinds: tuple[Any, ...], emit: Any) -> Callable[[F], F]:
    """Compile calls with such arguments by emit(context, builder, *values)."""

    def typer(*given: Any) -> Any:
        fits = len(given) == len(kinds) and all(map(isinstance, given, kinds))
        return result if fits else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = []
        for kind, value in zip(signature.args, args):
            if isinstance(kind, types.Array):
                value = context.make_array(kind)(context, builder, value)
            elif isinstance(kind, types.Integer):
                value = context.cast(builder, value, kind, types.int64)
            values.append(value)
        return emit(context, builder, *values) or context.get_dummy_value()

    def register(function: F) -> F:
        type_callable(function)(lambda _: _with_arity(typer, len(kinds)))
        lower_builtin(function, *kinds)(lower)
        return function

    return register


def _with_arity(typer: Any, n_args: int) -> Any:
    """numba reads a typer's signature, which cannot have a star."""
    return [
        lambda a: typer(a),
        lambda a, b: typer(a, b),
        lambda a, b, c: typer(a, b, c),
        lambda a, b, c, d: typer(a, b, c, d),
    ][n_args - 1]


def _at(builder: Any, array: Any, i: Any, j: Any) -> Any:
    """Point to the vector at array[i, j]."""
    stride = builder.extract_value(array.strides, 0)
    start = builder.bitcast(builder.gep(array.data, [j]), cgutils.voidptr_t)
    start = builder.gep(start, [builder.mul(i, stride)])
    return builder.bitcast(start, _VECTOR.as_pointer())


def _spread(_: Any, builder: Any, value: Any) -> Any:
    one = builder.insert_element(_VECTOR(None), value, _INDEX(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), LANES)(None))


def _total(_: Any, builder: Any, vector: Any) -> Any:
    for half in (4, 2, 1):
        order = ir.VectorType(ir.IntType(32), LANES)([k ^ half for k in range(LANES)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, order))
    return builder.extract_element(vector, _INDEX(0))


def _load(_: Any, builder: Any, array: Any, i: Any, j: Any) -> Any:
    return builder.load(_at(builder, array, i, j), align=8)


def _store(_: Any, builder: Any, array: Any, i: Any, j: Any, vector: Any) -> None:
    builder.store(vector, _at(builder, array, i, j), align=8)


def _where_above(_: Any, builder: Any, left: Any, right: Any, vector: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), vector, _VECTOR(None))


def _arithmetic(name: str) -> Any:
    return lambda _, builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


_compiled(_vector, (_Vector, _Vector), _arithmetic("fadd"))(operator.add)
_compiled(_vector, (_Vector, _Vector), _arithmetic("fsub"))(operator.sub)
_compiled(_vector, (_Vector, _Vector), _arithmetic("fmul"))(operator.mul)
_compiled(_vector, (_Vector, _Vector), _arithmetic("fdiv"))(operator.truediv)


@_compiled(_vector, (types.Float,), _spread)
def spread(value: float) -> Array:
    return np.full(LANES, value)


@_compiled(types.float64, (_Vector,), _total)
def total(vector: Array) -> float:
    return vector.sum()


@_compiled(_vector, _CELL, _load)
def load(array: Array, i: int, j: int) -> Array:
    return array[i, j : j + LANES].copy()


@_compiled(types.void, (*_CELL, _Vector), _store)
def store(array: Array, i: int, j: int, vector: Array) -> None:
    array[i, j : j + LANES] = vector


@_compiled(_vector, (_Vector,) * 3, _where_above)
def where_above(left: Array, right: Array, vector: Array) -> Array:
    return np.where(left > right, vector, 0.0)


def _multiply(context: Any, builder: Any, a: Any, b: Any, out: Any, add: Any) -> None:
    n_rows, n_terms = cgutils.unpack_tuple(builder, a.shape)
    strides = cgutils.unpack_tuple(builder, a.strides)
    n_columns, last = builder.extract_value(b.shape, 1), builder.sub(n_rows, _INDEX(1))

    def block(top: Any, left: Any, height: int, width: int) -> None:
        # Rows past the end repeat the last one.
        rows = [builder.add(top, _INDEX(k)) for k in range(height)]
        rows = [
            builder.select(builder.icmp_signed("<", i, last), i, last) for i in rows
        ]
        columns = [builder.add(left, _INDEX(k * LANES)) for k in range(width)]
        cells = [(i, j) for i in rows for j in columns]
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in cells]
        with builder.if_then(add):
            for cell, slot in zip(cells, sums):
                builder.store(_load(context, builder, out, *cell), slot)
        with cgutils.for_range(builder, n_terms) as loop:
            k, slots = loop.index, iter(sums)
            vectors = [_load(context, builder, b, k, j) for j in columns]
            for i in rows:
                at = builder.add(builder.mul(i, strides[0]), builder.mul(k, strides[1]))
                entry = builder.gep(builder.bitcast(a.data, cgutils.voidptr_t), [at])
                value = builder.load(builder.bitcast(entry, a.data.type))
                factor = _spread(context, builder, value)
                for vector, slot in zip(vectors, slots):
                    term = builder.fmul(factor, vector, flags=["contract"])
                    added = builder.fadd(builder.load(slot), term, flags=["contract"])
                    builder.store(added, slot)
        for cell, slot in zip(cells, sums):
            _store(context, builder, out, *cell, builder.load(slot))

    # A block's sums must fit in the registers.
    wide = "+avx512f" in context.codegen().magic_tuple()[2]
    start = _INDEX(0)
    for height, width in [(4, 4), (4, 2), (8, 1)] if wide else [(4, 1)]:
        stop, step = builder.and_(n_columns, _INDEX(-width * LANES)), width * LANES
        with (
            cgutils.for_range_slice(builder, start, stop, _INDEX(step)) as (left, _),
            cgutils.for_range_slice(builder, _INDEX(0), n_rows, _INDEX(height)) as top,
        ):
            block(top[0], left, height, width)
        start = stop


@_compiled(types.void, (types.Array,) * 3 + (types.Boolean,), _multiply)
def multiply(a: Array, b: Array, out: Array, add: bool) -> None:
    """Write or add a @ b to the corner of `out`. `b` is whole vectors wide."""
    corner = out[: len(a), : b.shape[1]]
    corner[:] = a @ b[: a.shape[1]] + (corner if add else 0.0)


@kernel
def aligned(n_rows: int, n_columns: int) -> Array:
    """Return zeros in rows of whole vectors, which start on cache lines."""
    n_columns = -(-n_columns // LANES) * LANES
    buffer = np.zeros(n_rows * n_columns + LANES)
    start = -np.int64(buffer.ctypes.data) % 64 // 8
    return buffer[start : start + n_rows * n_columns].reshape(n_rows, n_columns)


@kernel
def padded(matrix: Array) -> Array:
    """Return an `aligned` copy."""
    result = aligned(matrix.shape[0], matrix.shape[1])
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            result[i, j] = matrix[i, j]
    return result
