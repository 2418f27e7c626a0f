"""Forward-backward by scaling, for chains in which most transitions are allowed.

Tables have a row a frame, and all rows are padded with zeros to whole vectors.
"""

import numpy as np

from .._data import Array
from ._compile import inline, kernel
from ._vectors import (
    LANES,
    aligned,
    load,
    multiply,
    spread,
    store,
    total,
    transpose,
    where_above,
)

_NEGLIGIBLE = 1e-16

# Scores under 1e-150 were flushed. While every predicted probability and normaliser
# exceeds this bound, the mass lost is under 1e-90 and cannot matter later.
_SAFE = 1e-60
# Rescaling only below this keeps divisions off the path from frame to frame.
_RESCALE = 1e-20

# Tables of so many frames stay in the fastest caches.
_RUN = 128


def square(matrix: Array) -> Array:
    """Pad a transition matrix to whole vectors, and to rows in fours."""
    size = len(matrix)
    result = aligned(size + -size % 4, size)
    result[:size, :size] = matrix
    return result


@inline
def _put(value: Array, rows: Array, plain: Array, t: int, j: int) -> None:
    store(plain, t, j, value)
    store(rows, t, j, value * load(rows, t, j))


@inline
def _step(rows: Array, source: int, target: int, matrix: Array, plain: Array) -> None:
    """Set plain[target] to rows[source] @ matrix, and multiply rows[target] by it.

    Many partial sums hide the adder's latency.
    """
    wide, t = matrix.shape[1] & -32, np.uint64(source)
    for j in range(0, wide, 32):
        a = b = c = d = e = f = g = h = spread(0.0)
        for i in range(0, len(matrix), 2):
            x, y = spread(rows[t, i]), spread(rows[t, i + 1])
            a, e = a + x * load(matrix, i, j), e + y * load(matrix, i + 1, j)
            b, f = b + x * load(matrix, i, j + 8), f + y * load(matrix, i + 1, j + 8)
            c, g = c + x * load(matrix, i, j + 16), g + y * load(matrix, i + 1, j + 16)
            d, h = d + x * load(matrix, i, j + 24), h + y * load(matrix, i + 1, j + 24)
        _put(a + e, rows, plain, target, j)
        _put(b + f, rows, plain, target, j + 8)
        _put(c + g, rows, plain, target, j + 16)
        _put(d + h, rows, plain, target, j + 24)
    for j in range(wide, matrix.shape[1], LANES):
        a = b = c = d = spread(0.0)
        for i in range(0, len(matrix), 4):
            a = a + spread(rows[t, i]) * load(matrix, i, j)
            b = b + spread(rows[t, i + 1]) * load(matrix, i + 1, j)
            c = c + spread(rows[t, i + 2]) * load(matrix, i + 2, j)
            d = d + spread(rows[t, i + 3]) * load(matrix, i + 3, j)
        _put((a + b) + (c + d), rows, plain, target, j)


@kernel
def forward(
    scores: Array,
    peaks: Array,
    offsets: Array,
    transmat: Array,
    bounds: Array,
    predicted: Array,
    log_scales: Array,
) -> bool:
    """Overwrite `scores` with scaled forward probabilities; tell if they are exact.

    `transmat` is `square`. The one row of `bounds` is 0 for states that nothing leads
    to, and 1 for the others. `predicted` gets the forward probabilities before each
    frame's scores, and `log_scales` the log of their scale at each sequence's end.
    """
    width, one = transmat.shape[1], spread(1.0)
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        log_scale, least, unsafe = 0.0, _SAFE, spread(0.0)
        for j in range(0, width, LANES):
            store(predicted, start, j, one)
        for t in range(start, stop):
            sums = spread(0.0)
            for j in range(0, width, LANES):
                bound = spread(least) * load(bounds, 0, j)
                unsafe = unsafe + where_above(bound, load(predicted, t, j), one)
                sums = sums + load(scores, t, j)
            mass = total(sums)
            if not mass > least:
                return False
            if t + 1 == stop:
                break
            log_scale += peaks[t]
            if not _RESCALE < mass < 1e3:
                for j in range(0, width, LANES):
                    store(scores, t, j, load(scores, t, j) * spread(1.0 / mass))
                log_scale, mass = log_scale + np.log(mass), 1.0
            least = _SAFE * mass
            _step(scores, t, t + 1, transmat, predicted)
        if total(unsafe) > 0.0:
            return False
        log_scales[sequence] = log_scale
    return True


@kernel
def backward(
    filtered: Array,
    predicted: Array,
    offsets: Array,
    weights: Array,
    transposed: Array,
    final: Array,
    moves: Array,
) -> None:
    """Turn `filtered` into weighted posteriors, from those of the last frames.

    Expected transitions are transmat times what is added to `moves`, which has one
    entry, or one a sequence.
    """
    n_states, width = final.shape[1], transposed.shape[1]
    tiny, one = spread(1e-100), spread(1.0)
    # Posterior over predicted probability, and posterior over forward probability.
    ratios, gains = aligned(_RUN + 1, width), aligned(_RUN + 1, width)
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        least = spread(_NEGLIGIBLE * weights[sequence])
        for j in range(n_states):
            filtered[stop - 1, j] = final[sequence, j] * weights[sequence]
        for last in range(stop - 1, start, -_RUN):
            first = max(last - _RUN, start)
            for t in range(first, last + 1):
                for j in range(0, width, LANES):
                    ahead = load(predicted, t, j)
                    ratio = load(filtered, t, j) / (
                        ahead + where_above(tiny, ahead, one)
                    )
                    store(ratios, t - first, j, ratio)
            for row in range(last - first, 0, -1):
                _step(ratios, row, row - 1, transposed, gains)
            for row in range(last - first):
                for j in range(0, width, LANES):
                    value = load(gains, row, j) * load(filtered, first + row, j)
                    store(gains, row, j, where_above(value, least, value))
                    store(
                        ratios, row, j, where_above(value, least, load(ratios, row, j))
                    )
            sums = moves[sequence if len(moves) > 1 else 0]
            multiply(filtered[first:last, :n_states].T, ratios[1:], sums, True)
            for t in range(first, last):
                for j in range(0, width, LANES):
                    store(filtered, t, j, load(gains, t - first, j))


@kernel
def by_state(rows: Array, table: Array) -> None:
    """Write the transpose of the states' columns to `table`."""
    for start in range(0, len(rows), _RUN):
        transpose(rows[start : start + _RUN, : len(table)], table[:, start:])


@kernel
def count_symbols(
    codes: Array,
    offsets: Array,
    weights: Array,
    by_symbol: Array,
    chain: tuple[Array, Array, Array, Array, Array],
    counts: tuple[Array, Array, Array, Array],
) -> float:
    """Run a whole E-step; return the log likelihood, or NaN if scaling is not exact.

    `by_symbol` holds probabilities. The start and end vectors in `chain` are single
    rows, as are their counts.
    """
    startprob, endprob, transmat, transposed, bounds = chain
    starts, ends, moves, symbols = counts
    n_states, width, longest = moves.shape[1], transmat.shape[1], 0
    for sequence in range(len(weights)):
        longest = max(longest, offsets[sequence + 1] - offsets[sequence])
    room = _RUN + longest
    scores, predicted = aligned(room, width), aligned(room, width)
    peaks, log_scales, final = (
        np.zeros(room),
        np.empty(_RUN),
        np.empty((_RUN, n_states)),
    )
    first, log_likelihood = 0, 0.0
    while first < len(weights):
        stop, cuts = first, np.zeros(_RUN + 1, np.int64)
        while stop < len(weights) and cuts[stop - first] < _RUN:
            stop += 1
            cuts[stop - first] = offsets[stop] - offsets[first]
        cuts, own = cuts[: stop - first + 1], weights[first:stop]
        run = codes[offsets[first] : offsets[stop]]
        for t in range(len(run)):
            for j in range(0, width, LANES):
                store(scores, t, j, load(by_symbol, run[t], j))
        for t in cuts[:-1]:
            for j in range(0, width, LANES):
                store(scores, t, j, load(scores, t, j) * load(startprob, 0, j))
        if not forward(scores, peaks, cuts, transmat, bounds, predicted, log_scales):
            return np.nan
        for k in range(len(own)):
            mass = 0.0
            for j in range(n_states):
                final[k, j] = scores[cuts[k + 1] - 1, j] * endprob[0, j]
                mass += final[k, j]
            if not mass > _SAFE * _SAFE:
                return np.nan
            for j in range(n_states):
                final[k, j] /= mass
                ends[0, j] += own[k] * final[k, j]
            log_likelihood += own[k] * (log_scales[k] + np.log(mass))
        backward(scores, predicted, cuts, own, transposed, final, moves)
        for t in cuts[:-1]:
            for j in range(0, width, LANES):
                store(starts, 0, j, load(starts, 0, j) + load(scores, t, j))
        for t in range(len(run)):
            for j in range(0, width, LANES):
                store(symbols, run[t], j, load(symbols, run[t], j) + load(scores, t, j))
        first = stop
    return log_likelihood
