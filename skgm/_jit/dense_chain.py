"""Forward-backward by scaling, for chains in which most transitions are allowed."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from .._data import Array
from ._compile import kernel

_NEGLIGIBLE = 1e-16

# Scores under 1e-150 were flushed. While every predicted probability and normaliser
# exceeds this bound, the mass lost is under 1e-90 and cannot matter later.
_SAFE = 1e-60
# Rescaling only below this keeps divisions off the path from frame to frame.
_RESCALE = 1e-20

_LANES = 8


def padded(matrix: Array) -> Array:
    """Add columns of zeros, up to a whole number of vector registers."""
    result = np.zeros((len(matrix), -(-len(matrix) // _LANES) * _LANES))
    result[:, : len(matrix)] = matrix
    return result


def _times(vectors: Any, t: Any, matrix: Any, out: Any) -> None:
    """Multiply a row by a `padded` matrix."""
    out[:] = vectors[t] @ matrix


@overload(_times, inline="always")
def _compiled_times(vectors: Any, t: Any, matrix: Any, out: Any) -> Any:
    def call(vectors: Any, t: Any, matrix: Any, out: Any) -> Any:
        _vector_times(vectors, t, matrix, out)  # type: ignore[call-arg]

    return call


@intrinsic
def _vector_times(_: Any, vectors: Any, t: Any, matrix: Any, out: Any) -> Any:
    """`_times` in LLVM's vector types.

    Left to itself, the compiler keeps loops over a few states scalar, and the sums of
    longer ones in memory.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source, rows, result = (
            context.make_array(signature.args[k])(context, builder, args[k])
            for k in (0, 2, 3)
        )
        n_rows, n_columns = cgutils.unpack_tuple(builder, rows.shape)
        integer, lanes = n_rows.type, ir.VectorType(ir.DoubleType(), _LANES)
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), _LANES), None)
        vector = builder.gep(source.data, [builder.mul(args[1], n_rows)])

        def at(array: Any, index: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [index]), lanes.as_pointer())

        def run(start: Any, stop: Any, n_sums: int) -> None:
            step = integer(n_sums * _LANES)
            with cgutils.for_range_slice(builder, start, stop, step) as (column, _):
                columns = [
                    builder.add(column, integer(k * _LANES)) for k in range(n_sums)
                ]
                sums = [
                    cgutils.alloca_once_value(builder, lanes(None)) for _ in columns
                ]
                with cgutils.for_range(builder, n_rows) as loop:
                    value = builder.load(builder.gep(vector, [loop.index]))
                    one = builder.insert_element(lanes(None), value, integer(0))
                    spread = builder.shuffle_vector(one, one, zeros)
                    row = builder.mul(loop.index, n_columns)
                    for offset, total in zip(columns, sums):
                        entries = builder.load(
                            at(rows, builder.add(row, offset)), align=8
                        )
                        term = builder.fmul(spread, entries, flags=["contract"])
                        added = builder.fadd(
                            builder.load(total), term, flags=["contract"]
                        )
                        builder.store(added, total)
                for offset, total in zip(columns, sums):
                    builder.store(builder.load(total), at(result, offset), align=8)

        wide = builder.and_(n_columns, integer(-4 * _LANES))
        run(integer(0), wide, 4)
        run(wide, n_columns, 1)
        return context.get_dummy_value()

    return types.void(vectors, types.intp, matrix, out), generate


@kernel
def forward(
    scores: Array, peaks: Array, offsets: Array, transmat: Array, bounds: Array
) -> tuple[bool, Array, Array]:
    """Overwrite `scores` (n_frames, n_states) with scaled forward probabilities.

    `transmat` is `padded`. `bounds` is 0 for states that nothing leads to, and 1 for
    the others. Returns whether scaling was exact, the forward probabilities before
    each frame's scores, and the log of their scale at each sequence's last frame.
    """
    n_states = len(transmat)
    predicted = np.empty(scores.shape)
    ahead = np.empty(transmat.shape[1])
    log_scales = np.zeros(len(offsets) - 1)
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        log_scale, before = 0.0, 1.0
        for j in range(n_states):
            ahead[j] = 1.0
        for t in range(np.uint64(start), np.uint64(stop)):
            total, n_unsafe, least = 0.0, 0.0, _SAFE * before
            for j in range(n_states):
                predicted[t, j] = ahead[j]
                n_unsafe += 1.0 if ahead[j] < least * bounds[j] else 0.0
                value = scores[t, j] * ahead[j]
                scores[t, j] = value
                total += value
            if n_unsafe > 0.0 or not total > least:
                return False, predicted, log_scales
            log_scales[sequence] = log_scale
            log_scale += peaks[t]
            if not _RESCALE < total < 1e3:
                for j in range(n_states):
                    scores[t, j] /= total
                log_scale, total = log_scale + np.log(total), 1.0
            before = total
            _times(scores, t, transmat, ahead)
    return True, predicted, log_scales


@kernel
def backward(
    filtered: Array,
    predicted: Array,
    offsets: Array,
    weights: Array,
    transposed: Array,
    final: Array,
) -> Array:
    """Return weighted posteriors (n_states, n_frames), from those of the last frames.

    `predicted` becomes posterior / predicted, and 0 at first frames, so that expected
    transitions are transmat * (filtered[:-1].T @ predicted[1:]).
    """
    n_frames, n_states = filtered.shape
    flat = predicted.reshape(-1)
    for index in range(len(flat)):
        flat[index] = 1.0 / flat[index] if flat[index] > 1e-100 else 0.0
    posteriors = np.empty((n_states, n_frames))
    current = np.empty(transposed.shape[1])
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        least = _NEGLIGIBLE * weights[sequence]
        for j in range(n_states):
            posteriors[j, stop - 1] = final[sequence, j] * weights[sequence]
            predicted[stop - 1, j] *= posteriors[j, stop - 1]
        for frame in range(stop - 2, start - 1, -1):
            t = np.uint64(frame)
            _times(predicted, frame + 1, transposed, current)
            for j in range(n_states):
                value = current[j] * filtered[t, j]
                value = value if value > least else 0.0
                posteriors[j, t] = value
                predicted[t, j] *= value
        for j in range(n_states):
            predicted[start, j] = 0.0
    return posteriors
