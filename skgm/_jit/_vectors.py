"""Vectors of eight numbers, and a matrix product and transpose made of them.

Left to itself, the compiler keeps loops over a few states scalar, and the sums of
longer ones in memory. BLAS spends much of a small product on packing it.

Nothing here checks bounds, and rows must be contiguous. Each function's Python body
says what it does, and runs outside kernels.
"""

import ctypes
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)

from .._data import Array
from ._compile import F

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ORDER = ir.VectorType(ir.IntType(32), LANES)
_INDEX = ir.IntType(64)


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_vector = _Vector("skgm_vector")
_MATRIX = types.float64[:, ::1]
_CELL = types.Array, types.Integer, types.Integer


class _Array(NamedTuple):
    data: Any
    shape: Any
    strides: Any


def _compiled(result: Any, kinds: tuple[Any, ...], emit: Any) -> Callable[[F], F]:
    """Compile calls with such arguments by emit(context, builder, *values)."""

    def typer(*given: Any) -> Any:
        fits = len(given) == len(kinds) and all(map(isinstance, given, kinds))
        return result if fits else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = []
        for kind, value in zip(signature.args, args):
            if isinstance(kind, types.Array):
                get = partial(context.data_model_manager[kind].get, builder, value)
                value = _Array(*map(get, _Array._fields))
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


def _shifted(builder: Any, pointer: Any, count: Any, stride: Any) -> Any:
    """Move a pointer by `count` strides of so many bytes."""
    start = builder.bitcast(pointer, cgutils.voidptr_t)
    moved = builder.gep(start, [builder.mul(count, stride)])
    return builder.bitcast(moved, pointer.type)


def _least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


def _run(builder: Any, pointer: Any, count: int) -> list[Any]:
    """Point to each of `count` vectors in a row."""
    first = builder.bitcast(pointer, _VECTOR.as_pointer())
    return [first] + [builder.gep(first, [_INDEX(k)]) for k in range(1, count)]


def _at(builder: Any, array: Any, i: Any, j: Any) -> Any:
    """Point to the vector at array[i, j]."""
    stride = builder.extract_value(array.strides, 0)
    cell = _shifted(builder, builder.gep(array.data, [j]), i, stride)
    return _run(builder, cell, 1)[0]


def _phis(builder: Any, *origins: tuple[Any, list[Any]]) -> list[Any]:
    """Take each value from whichever (block, values) led here."""
    phis = [builder.phi(value.type) for value in origins[0][1]]
    for block, values in origins:
        for phi, value in zip(phis, values):
            phi.add_incoming(value, block)
    return phis


def _spread(_: Any, builder: Any, value: Any) -> Any:
    one = builder.insert_element(_VECTOR(None), value, _INDEX(0))
    return builder.shuffle_vector(one, one, _ORDER(None))


def _total(_: Any, builder: Any, vector: Any) -> Any:
    for half in (4, 2, 1):
        order = _ORDER([k ^ half for k in range(LANES)])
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
    a_data, b_data, out_data, zeros = a.data, b.data, out.data, [_VECTOR(None)] * 16
    b_stride, out_stride = (builder.extract_value(x.strides, 0) for x in (b, out))

    def block(top: Any, left: Any, height: int, width: int) -> None:
        # Rows past the end repeat the last one.
        rows = [builder.add(top, _INDEX(k)) for k in range(height)]
        rows = [_least(builder, i, last) for i in rows]
        factors = [_shifted(builder, a_data, i, strides[0]) for i in rows]
        corners = [_shifted(builder, out_data, i, out_stride) for i in rows]
        corners = [builder.gep(corner, [left]) for corner in corners]
        cells = [cell for at in corners for cell in _run(builder, at, width)]
        first, b_corner = builder.block, builder.gep(b_data, [left])
        with builder.if_then(add):
            loaded, adding = [builder.load(at, align=8) for at in cells], builder.block
        starts = _phis(builder, (first, zeros[: len(cells)]), (adding, loaded))
        # Written as a loop on values, since LLVM is slow to lift them out of memory.
        before = builder.block
        loop, after = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(builder.icmp_signed(">", n_terms, _INDEX(0)), loop, after)
        builder.position_at_end(loop)
        k, *sums = carried = _phis(builder, (before, [_INDEX(0), *starts]))
        run = _run(builder, _shifted(builder, b_corner, k, b_stride), width)
        vectors = [builder.load(at, align=8) for at in run]
        terms = []
        for row in factors:
            value = builder.load(_shifted(builder, row, k, strides[1]))
            factor = _spread(context, builder, value)
            terms += [builder.fmul(factor, v, flags=["contract"]) for v in vectors]
        sums = [builder.fadd(*pair, flags=["contract"]) for pair in zip(sums, terms)]
        k = builder.add(k, _INDEX(1))
        for phi, value in zip(carried, [k, *sums]):
            phi.add_incoming(value, loop)
        builder.cbranch(builder.icmp_signed("<", k, n_terms), loop, after)
        builder.position_at_end(after)
        for at, value in zip(cells, _phis(builder, (before, starts), (loop, sums))):
            builder.store(value, at, align=8)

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


def _turned(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose a square of vectors, by swapping ever larger corners."""
    for half in (1, 2, 4):
        low = [k + LANES - half if k & half else k for k in range(LANES)]
        orders = _ORDER(low), _ORDER([k + half for k in low])
        vectors = [
            builder.shuffle_vector(
                vectors[k & ~half], vectors[k | half], orders[bool(k & half)]
            )
            for k in range(LANES)
        ]
    return vectors


def _transpose(context: Any, builder: Any, source: Any, out: Any) -> None:
    shape = cgutils.unpack_tuple(builder, source.shape)
    lasts = [builder.sub(size, _INDEX(LANES)) for size in shape]
    is_thin = builder.icmp_signed("<", builder.or_(*lasts), _INDEX(0))
    steps = [builder.extract_value(x.strides, 0) for x in (source, out)]
    with builder.if_else(is_thin) as (thin, square):
        with thin:
            # The longer side makes the inner loop.
            is_tall = builder.icmp_signed(">", *shape)
            sides = zip(
                (shape[0], steps[0], _INDEX(8)), (shape[1], _INDEX(8), steps[1])
            )
            outer, inner = zip(
                *[
                    [builder.select(is_tall, *x) for x in ((b, a), (a, b))]
                    for a, b in sides
                ]
            )
            with cgutils.for_range(builder, outer[0]) as i:
                a = _shifted(builder, source.data, i.index, outer[1])
                b = _shifted(builder, out.data, i.index, outer[2])
                with cgutils.for_range(builder, inner[0]) as j:
                    value = builder.load(_shifted(builder, a, j.index, inner[1]))
                    builder.store(value, _shifted(builder, b, j.index, inner[2]))
        zero, step = _INDEX(0), _INDEX(LANES)
        with (
            square,
            cgutils.for_range_slice(builder, zero, shape[0], step) as (top, _),
            cgutils.for_range_slice(builder, zero, shape[1], step) as (left, _),
        ):
            # The last squares overlap their neighbours.
            i, j = _least(builder, top, lasts[0]), _least(builder, left, lasts[1])
            a, b = _at(builder, source, i, j), _at(builder, out, j, i)
            rows = [_shifted(builder, a, _INDEX(k), steps[0]) for k in range(LANES)]
            vectors = _turned(builder, [builder.load(at, align=8) for at in rows])
            for k, vector in enumerate(vectors):
                builder.store(
                    vector, _shifted(builder, b, _INDEX(k), steps[1]), align=8
                )


@_compiled(types.void, (types.Array,) * 2, _transpose)
def transpose(source: Array, out: Array) -> None:
    """Write source.T to the corner of `out`."""
    out[: source.shape[1], : len(source)] = source.T


def _allocate(context: Any, builder: Any, n_rows: Any, n_columns: Any) -> Any:
    width = builder.and_(builder.add(n_columns, _INDEX(LANES - 1)), _INDEX(-LANES))
    stride = builder.mul(width, _INDEX(8))
    n_bytes = builder.mul(n_rows, stride)
    memory = context.nrt.meminfo_alloc_aligned(builder, n_bytes, 64)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, memory)):
        context.call_conv.return_user_exc(builder, MemoryError, ("Out of memory.",))
    data = context.nrt.meminfo_data(builder, memory)
    cgutils.memset(builder, data, n_bytes, 0)
    array = context.make_array(_MATRIX)(context, builder)
    data = builder.bitcast(data, array.data.type)
    context.populate_array(
        array,
        data=data,
        shape=[n_rows, width],
        strides=[stride, _INDEX(8)],
        itemsize=8,
        meminfo=memory,
    )
    return array._getvalue()  # noqa: SLF001 (as in numba's guide to extensions)


@_compiled(_MATRIX, (types.Integer, types.Integer), _allocate)
def aligned(n_rows: int, n_columns: int) -> Array:
    """Return zeros in rows of whole vectors, which start on cache lines."""
    n_columns = -(-n_columns // LANES) * LANES
    buffer = np.zeros(n_rows * n_columns + LANES)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % 64
    return np.ndarray((n_rows, n_columns), np.float64, buffer, start)


def padded(matrix: Array) -> Array:
    """Return an `aligned` copy."""
    result = aligned(*matrix.shape)
    result[:, : matrix.shape[1]] = matrix
    return result


@overload(padded, strict=False)
def _compiled_padded(matrix: Any) -> Any:
    # numba takes seconds to compile an assignment to a slice.
    def copy(matrix: Array) -> Array:
        result = aligned(matrix.shape[0], matrix.shape[1])
        for i in range(matrix.shape[0]):
            for j in range(matrix.shape[1]):
                result[i, j] = matrix[i, j]
        return result

    return copy
