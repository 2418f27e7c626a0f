"""Windows of frames at one time scale, and their pooled Fisher scores.

Sequences are first smoothed and thinned into a `grid`, with one row a channel. A window
is then a start in that grid, from which its taps follow at even steps.
"""

import numpy as np

from .._data import Array
from ._compile import helper, kernel, wide_vectors
from ._vectors import LANES, aligned, load, multiply, padded, spread, store, transpose

LEVEL, SHAPE, CHANGE = 0, 1, 2
# Scores are pooled plainly, and by the first three cosines of relative time.
N_POOLINGS = 4
_TILE = 64
# The cosines are held constant within this many parts of a sequence.
_BINS = 12
# A Gaussian whose scores are shorter than this has seen no window worth the name.
_IDLE = 1e-3


def sequence_keys(frames: Array, offsets: Array, centre: Array, gain: Array) -> Array:
    """Return a number for each sequence, which only its copies share."""
    keys = np.zeros(len(offsets) - 1)
    _add_keys(frames, offsets, centre, gain, keys)
    return keys


@kernel
def _add_keys(
    frames: Array, offsets: Array, centre: Array, gain: Array, keys: Array
) -> None:
    for i in range(len(keys)):
        factor = 0.0
        for t in range(offsets[i], offsets[i + 1]):
            for j in range(frames.shape[1]):
                factor += 0.6180339887498949
                factor -= np.floor(factor)
                value = (frames[t, j] - centre[j]) * gain[j]
                keys[i] += factor * factor * (np.e if np.isnan(value) else value + 0.1)


@kernel
def fill_gaps(frames: Array, offsets: Array) -> None:
    """Bridge gaps by straight lines, hold the ends, and set absent channels to 0."""
    for i in range(len(offsets) - 1):
        first, stop = offsets[i], offsets[i + 1]
        for j in range(frames.shape[1]):
            last = first - 1
            for t in range(first, stop):
                value = frames[t, j]
                if not np.isnan(value):
                    rise = frames[last, j] - value if last >= first else 0.0
                    for u in range(last + 1, t):
                        frames[u, j] = value + rise * (t - u) / (t - last)
                    last = t
            for u in range(last + 1, stop):
                frames[u, j] = frames[last, j] if last >= first else 0.0


def box_means(
    frames: Array, offsets: Array, box: int, stride: int, reach: int
) -> tuple[Array, Array, Array]:
    """Average `box` frames at each `stride`, and `reach` strides past either end.

    Returns the grid, each window's start in it, and each sequence's bounds among the
    windows. The first and last frames stand for all beyond them.
    """
    lengths, bounds = offsets[1:] - offsets[:-1], np.zeros(len(offsets), np.int64)
    np.cumsum((lengths + stride - 1) // stride, out=bounds[1:])
    grid = np.empty((frames.shape[1], bounds[-1] + 2 * reach * len(lengths)))
    found = grid, np.empty(bounds[-1], np.int64), bounds
    _fill_boxes(
        frames, offsets, box, stride, reach, np.zeros(lengths.max() + 1), *found
    )
    return found


@kernel
def _fill_boxes(
    frames: Array,
    offsets: Array,
    box: int,
    stride: int,
    reach: int,
    sums: Array,
    grid: Array,
    starts: Array,
    bounds: Array,
) -> None:
    for i in range(len(offsets) - 1):
        own, count = frames[offsets[i] : offsets[i + 1]], bounds[i + 1] - bounds[i]
        length, place = len(own), bounds[i] + 2 * reach * i
        origin = (length - 1) % stride // 2 - reach * stride - box // 2
        for w in range(count):
            starts[bounds[i] + w] = place + w
        for j in range(frames.shape[1]):
            head, tail, out = own[0, j], own[length - 1, j], grid[j, place:]
            total = 0.0
            for t in range(length):
                total += own[t, j]
                sums[t + 1] = total
            for w in range(count + 2 * reach):
                low = origin + w * stride
                before = min(max(-low, 0), box)
                after = min(max(low + box - length, 0), box)
                first = np.uint64(min(max(low, 0), length))
                stop = np.uint64(min(max(low + box, 0), length))
                out[w] = (sums[stop] - sums[first] + before * head + after * tail) / box


@kernel
def fill_windows(
    grid: Array, starts: Array, step: int, view: int, floor: float, out: Array
) -> None:
    """Write a window to each column: its channels' taps, a log size, and 1."""
    wide_vectors()
    count, n_taps = len(starts), (len(out) - 2) // len(grid)
    sizes, spare = out[len(out) - 2], out[len(out) - 1]
    for t in range(count):
        sizes[t] = 0.0
    for j in range(len(grid)):
        for t in range(count):
            spare[t] = 0.0
        for tap in range(n_taps):
            source, row = grid[j, tap * step :], out[j * n_taps + tap]
            for t in range(count):
                row[t] = source[np.uint64(starts[t])]
            if view == SHAPE:
                for t in range(count):
                    spare[t] += row[t]
        for tap in range(n_taps):
            row, later = out[j * n_taps + tap], out[j * n_taps + tap + 1]
            if view == SHAPE:
                for t in range(count):
                    row[t] -= spare[t] / n_taps
                    sizes[t] += row[t] * row[t]
            elif view == CHANGE:
                for t in range(count):
                    rise = later[t] - row[t] if tap < n_taps - 1 else 0.0
                    row[t] = np.copysign(np.sqrt(abs(rise)), rise)
    if view == SHAPE:
        for t in range(count):
            spare[t] = 1.0 / (np.sqrt(sizes[t]) + floor)
        for k in range(len(out) - 2):
            row = out[k]
            for t in range(count):
                row[t] *= spare[t]
        for t in range(count):
            sizes[t] = -np.log(spare[t])
    for t in range(count):
        spare[t] = 1.0


@kernel
def score_windows(
    grid: Array,
    starts: Array,
    step: int,
    view: int,
    floor: float,
    projection: Array,
    weights: Array,
) -> tuple[Array, Array]:
    """Return the terms [1, z, z * z] of each projected window z, and weights @ them.

    Both have a column for each window, and idle ones up to a whole tile.
    """
    wide_vectors()
    # An odd number of vectors in a row keeps the rows in different sets of the cache.
    size, width = len(projection), -(-len(starts) // _TILE) * _TILE + 8
    terms, table = aligned(1 + 2 * size, width), aligned(len(weights), width)
    tile = aligned(projection.shape[1], _TILE)
    for first in range(0, len(starts), _TILE):
        fill_windows(grid, starts[first : first + _TILE], step, view, floor, tile)
        multiply(projection, tile, terms[1:, first:], False)
        for t in range(_TILE):
            terms[0, first + t] = 1.0
        for j in range(size):
            values, squares = terms[1 + j, first:], terms[1 + size + j, first:]
            for t in range(_TILE):
                squares[t] = values[t] * values[t]
        multiply(weights, terms[:, first : first + _TILE], table[:, first:], False)
    return terms, table


@kernel
def thin_product(a: Array, b: Array) -> Array:
    """Return a @ b, for a `padded` b. BLAS is slow when `a` has so few rows."""
    out = aligned(len(a), b.shape[1])
    multiply(a, b, out, False)
    return out


def time_weights(count: int) -> tuple[Array, Array]:
    """Bin `count` windows. Return the bins' weights in each pooling, and edges."""
    cosines, edges = np.empty((N_POOLINGS, _BINS)), np.zeros(_BINS + 1, np.int64)
    n_bins = _weigh_bins(count, cosines, edges)
    return cosines[:, :n_bins], edges[: n_bins + 1]


@helper
def _weigh_bins(count: int, cosines: Array, edges: Array) -> int:
    n_bins = min(count, _BINS)
    for b in range(n_bins):
        edges[b + 1] = (b + 1) * count // n_bins
        first = np.cos(np.pi * (edges[b] + edges[b + 1]) / (2 * count))
        cosines[0, b], cosines[1, b] = 1.0, first
        for k in range(2, N_POOLINGS):
            cosines[k, b] = 2 * first * cosines[k - 1, b] - cosines[k - 2, b]
    return n_bins


def pool_scores(
    terms: Array, responsibilities: Array, bounds: Array, mixture: Array, out: Array
) -> None:
    """Write the mean scores to `out`, (n_sequences, pooling, term, Gaussian).

    `mixture` has a column for each Gaussian: its weight, means and inverse deviations.
    """
    binned = aligned(_BINS * len(terms), len(responsibilities))
    cosines, edges = np.empty((N_POOLINGS, _BINS)), np.zeros(_BINS + 1, np.int64)
    work = binned, binned.reshape(_BINS, -1), cosines, edges
    _pool(terms, responsibilities, bounds, padded(mixture), out, *work)


@kernel
def _pool(
    terms: Array,
    responsibilities: Array,
    bounds: Array,
    mixture: Array,
    out: Array,
    binned: Array,
    by_bin: Array,
    cosines: Array,
    edges: Array,
) -> None:
    wide_vectors()
    n_terms, n_mix, width = len(terms), len(responsibilities), binned.shape[1]
    size, turned, n_bins = n_terms // 2, aligned(_TILE, n_mix), 0
    sums, scores = aligned(N_POOLINGS, n_terms * width), aligned(n_terms, width)
    for i in range(len(bounds) - 1):
        if edges[n_bins] != bounds[i + 1] - bounds[i]:
            n_bins = _weigh_bins(bounds[i + 1] - bounds[i], cosines, edges)
        for b in range(n_bins):
            first, stop = bounds[i] + edges[b], bounds[i] + edges[b + 1]
            for low in range(first, stop, _TILE):
                high = min(low + _TILE, stop)
                transpose(responsibilities[:, low:high], turned)
                multiply(terms[:, low:high], turned, binned[b * n_terms :], low > first)
        multiply(cosines[:, :n_bins], by_bin, sums, False)
        mass = 1e-100
        for g in range(n_mix):
            mass += sums[0, g]
        scale, narrow = 1.0 / mass, np.sqrt(0.5) / mass
        for k in range(N_POOLINGS):
            total = 0.0
            for g in range(n_mix):
                total += sums[k, g]
            for g in range(0, width, LANES):
                count = load(sums, k, g)
                surplus = count - load(mixture, 0, g) * spread(total)
                store(scores, 0, g, surplus * spread(scale))
                for j in range(1, 1 + size):
                    mean, inverse = load(mixture, j, g), load(mixture, size + j, g)
                    linear = load(sums, k, j * width + g)
                    gap = linear - count * mean
                    square = load(sums, k, (size + j) * width + g) - mean * (
                        linear + gap
                    )
                    store(scores, j, g, gap * inverse * spread(scale))
                    excess = square * inverse * inverse - count
                    store(scores, size + j, g, excess * spread(narrow))
            for j in range(n_terms):
                for g in range(n_mix):
                    out[i, k, j, g] = scores[j, g]


@kernel
def equalise(scores: Array, rows: Array, plain: int, timed: int) -> None:
    """Take signed square roots, and give those of each Gaussian a length near 1.

    The first pooling goes to the columns from `plain`, and the rest from `timed`.
    """
    wide_vectors()
    n_sequences, _, n_terms, n_mix = scores.shape
    gains, size = aligned(1, n_mix)[0], n_terms * n_mix
    for i in range(n_sequences):
        for k in range(N_POOLINGS):
            own = scores[i, k]
            out = rows[i, timed + (k - 1) * size if k else plain :]
            for g in range(n_mix):
                gains[g] = 0.0
            for j in range(n_terms):
                for g in range(n_mix):
                    gains[g] += abs(own[j, g])
            for g in range(n_mix):
                gains[g] = 1.0 / (np.sqrt(gains[g]) + _IDLE)
            for j in range(n_terms):
                row = out[j * n_mix :]
                for g in range(n_mix):
                    row[g] = np.copysign(np.sqrt(abs(own[j, g])), own[j, g]) * gains[g]


def centre_blocks(rows: Array, mean: Array, bounds: Array) -> Array:
    """Centre the rows, and return the length of each block of their columns."""
    norms = np.empty((len(rows), len(bounds) - 1))
    _centre(rows, mean, bounds, norms)
    return norms


@kernel
def _centre(rows: Array, mean: Array, bounds: Array, norms: Array) -> None:
    wide_vectors()
    for i in range(len(rows)):
        for b in range(len(bounds) - 1):
            row, centre = rows[i, bounds[b] : bounds[b + 1]], mean[bounds[b] :]
            total = 0.0
            for j in range(len(row)):
                row[j] -= centre[j]
                total += row[j] * row[j]
            norms[i, b] = np.sqrt(total)


@kernel
def scale_blocks(rows: Array, bounds: Array, factors: Array) -> None:
    wide_vectors()
    for i in range(len(rows)):
        for b in range(len(bounds) - 1):
            row, factor = rows[i, bounds[b] : bounds[b + 1]], factors[i, b]
            for j in range(len(row)):
                row[j] *= factor
