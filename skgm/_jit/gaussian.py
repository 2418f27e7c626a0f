"""Distances to Gaussians' means, and moments about them."""

import numpy as np

from .._data import Array
from ._compile import helper, kernel, wide_vectors
from ._vectors import LANES, aligned, load, multiply, padded, spread, store

# Products run on tiles of this many frames, which stay in the fastest caches.
_TILE = 96


@helper
def _transpose(frames: Array, start: int, centre: Array, tile: Array, row: int) -> None:
    """Write frames - centre from `start` on into the columns of `tile`, from `row`."""
    part = frames[start : start + _TILE]
    for j in range(frames.shape[1]):
        out, middle = tile[row + j], centre[j]
        for t in range(len(part)):
            out[t] = part[t, j] - middle


@helper
def _expand(frames: Array, centre: Array, full: bool, tile: Array) -> None:
    """Fill a tile with the rows 1, x, and x_j * x_j or all x_i * x_j for i <= j."""
    wide_vectors()
    n_features = frames.shape[1]
    _transpose(frames, 0, centre, tile, 1)
    for t in range(_TILE):
        tile[0, t] = 1.0
    row = 1 + n_features
    for i in range(n_features):
        for j in range(i, n_features if full else i + 1):
            left, right, out = tile[1 + i], tile[1 + j], tile[row]
            for t in range(len(out)):
                out[t] = left[t] * right[t]
            row += 1


@kernel
def expanded_scores(frames: Array, centre: Array, full: bool, weights: Array) -> Array:
    """Return weights @ expansion, of shape (n_gaussians, n_frames)."""
    wide_vectors()
    table = np.empty((len(weights), len(frames)))
    tile, rest = aligned(weights.shape[1], _TILE), aligned(len(weights), _TILE)
    for start in range(0, len(frames), _TILE):
        _expand(frames[start : start + _TILE], centre, full, tile)
        count = len(frames) - start
        multiply(
            weights, tile, rest[:, 0:] if count < _TILE else table[:, start:], False
        )
        for g in range(len(weights) if count < _TILE else 0):
            for t in range(count):
                table[g, start + t] = rest[g, t]
    return table


@kernel
def _sums_by_row(
    frames: Array, centre: Array, posteriors: Array, segments: Array, sums: Array
) -> None:
    """Add posteriors @ [1, x, x * x] to each segment's sums, for 8 features or more."""
    size, middle = frames.shape[1], centre.reshape(1, -1)
    tile = aligned(_TILE, 1 + 2 * size)
    for segment in range(len(segments) - 1):
        for start in range(segments[segment], segments[segment + 1], _TILE):
            stop = min(start + _TILE, segments[segment + 1])
            for t in range(stop - start):
                tile[t, 0] = 1.0
                for column in range(0, size, LANES):
                    j = min(column, size - LANES)
                    gap = load(frames, start + t, j) - load(middle, 0, j)
                    store(tile, t, 1 + j, gap)
                    store(tile, t, 1 + size + j, gap * gap)
            multiply(posteriors[:, start:stop], tile, sums[segment], True)


@kernel
def _sums_by_column(
    frames: Array,
    centre: Array,
    full: bool,
    posteriors: Array,
    segments: Array,
    sums: Array,
) -> None:
    """Set each segment's sums to posteriors @ expansion.T."""
    wide_vectors()
    _, n_gaussians, n_terms = sums.shape
    tile, transposed = aligned(n_terms, _TILE), aligned(_TILE, n_gaussians)
    product = aligned(n_terms, n_gaussians)
    for segment in range(len(segments) - 1):
        first, stop = segments[segment], segments[segment + 1]
        for start in range(first, stop, _TILE):
            part = frames[start : min(start + _TILE, stop)]
            _expand(part, centre, full, tile)
            for g in range(n_gaussians):
                source = posteriors[g, start:]
                for t in range(len(part)):
                    transposed[t, g] = source[t]
            multiply(tile[:, : len(part)], transposed, product, start > first)
        for g in range(n_gaussians if stop > first else 0):
            for j in range(n_terms):
                sums[segment, g, j] = product[j, g]


def expanded_moments(
    frames: Array,
    centre: Array,
    full: bool,
    posteriors: Array,
    segments: Array,
    shifts: Array,
) -> tuple[Array, Array, Array]:
    """Return each segment's sums of 1, x - mean, and its squares or flat products.

    `shifts` are the means less the centre.
    """
    n_segments, (n_gaussians, size) = len(segments) - 1, shifts.shape
    n_terms = 1 + size + (size * (size + 1) // 2 if full else size)
    # Chosen outside the kernels, so that only the one in use is compiled.
    if size >= LANES and not full:
        sums = aligned(n_segments * n_gaussians, n_terms)
        sums = sums.reshape(n_segments, n_gaussians, sums.shape[1])
        _sums_by_row(frames, centre, posteriors, segments, sums)
    else:
        sums = np.zeros((n_segments, n_gaussians, n_terms))
        _sums_by_column(frames, centre, full, posteriors, segments, sums)
    return _about_means(sums, shifts, full)


@kernel
def _about_means(
    all_sums: Array, shifts: Array, full: bool
) -> tuple[Array, Array, Array]:
    n_segments, (n_gaussians, size) = len(all_sums), shifts.shape
    counts = np.empty((n_segments, n_gaussians))
    firsts = np.empty((n_segments, n_gaussians, size))
    seconds = np.empty((n_segments, n_gaussians, size * size if full else size))
    for segment in range(n_segments):
        for g in range(n_gaussians):
            sums, shift = all_sums[segment, g], shifts[g]
            first, second = firsts[segment, g], seconds[segment, g]
            count, linear, quadratic = sums[0], sums[1:], sums[1 + size :]
            counts[segment, g] = count
            for j in range(size):
                first[j] = linear[j] - count * shift[j]
                second[j] = quadratic[j] - shift[j] * (linear[j] + first[j])
            term = 0
            for i in range(size if full else 0):
                for j in range(i, size):
                    value = quadratic[term] - shift[i] * linear[j] - first[i] * shift[j]
                    second[i * size + j] = second[j * size + i] = value
                    term += 1
    return counts, firsts, seconds


@kernel
def diagonal_log_densities(frames: Array, means: Array, variances: Array) -> Array:
    """Return log densities (n_gaussians, n_frames) of the entries that are not NaN."""
    table = np.empty((len(means), len(frames)))
    precisions, constants = np.empty(means.shape[1]), np.empty(means.shape[1])
    for g in range(len(means)):
        for j in range(means.shape[1]):
            precisions[j] = 1.0 / variances[g, j]
            constants[j] = np.log(2 * np.pi * variances[g, j])
        for t in range(len(frames)):
            total = 0.0
            for j in range(means.shape[1]):
                gap = frames[t, j] - means[g, j]
                term = gap * gap * precisions[j] + constants[j]
                total += 0.0 if np.isnan(gap) else term
            table[g, t] = -0.5 * total
    return table


@kernel
def spans_of(whiteners: Array) -> Array:
    """Return the bounds of the columns that each four rows use: half, if triangular."""
    n_gaussians, n_rows, n_features = whiteners.shape
    spans = np.empty((n_gaussians, -(-n_rows // 4), 2), np.int64)
    for g in range(n_gaussians):
        for top in range(0, n_rows, 4):
            first, stop = n_features, 0
            for i in range(top, min(top + 4, n_rows)):
                for j in range(n_features):
                    if whiteners[g, i, j] != 0.0:
                        first, stop = min(first, j), max(stop, j + 1)
            spans[g, top // 4, 0], spans[g, top // 4, 1] = first, stop
    return spans


@kernel
def whitened_scores(
    frames: Array,
    centre: Array,
    whiteners: Array,
    spans: Array,
    shifts: Array,
    constants: Array,
) -> Array:
    """Return constants[g] - |whiteners[g] @ (x - centre) - shifts[g]|^2 / 2."""
    n_gaussians, n_rows, n_features = whiteners.shape
    table, size = np.empty((n_gaussians, len(frames))), min(len(frames), _TILE)
    tile, white = aligned(n_features, size), aligned(4, size)
    squares = aligned(1, size)
    for start in range(0, len(frames), _TILE):
        _transpose(frames, start, centre, tile, 0)
        for g in range(n_gaussians):
            for t in range(0, size, LANES):
                store(squares, 0, t, spread(0.0))
            for top in range(0, n_rows, 4):
                first, stop = spans[g, top // 4, 0], spans[g, top // 4, 1]
                rows = whiteners[g, top : top + 4, first:stop]
                multiply(rows, tile[first:stop], white, False)
                for i in range(len(rows)):
                    shift = spread(shifts[g, top + i])
                    for t in range(0, size, LANES):
                        gap = load(white, i, t) - shift
                        store(squares, 0, t, load(squares, 0, t) + gap * gap)
            out, constant = table[g, start : start + _TILE], constants[g]
            for t in range(len(out)):
                out[t] = constant - 0.5 * squares[0, t]
    return table


@kernel
def diagonal_moments(
    frames: Array, posteriors: Array, segments: Array, means: Array, variances: Array
) -> tuple[Array, Array]:
    """Return the weighted sums of x - mean and of its square, for each segment.

    A missing entry adds its expectations: 0 and the variance.
    """
    n_gaussians, n_features = means.shape
    first = np.zeros((len(segments) - 1, n_gaussians, n_features))
    second = np.zeros((len(segments) - 1, n_gaussians, n_features))
    for segment in range(len(segments) - 1):
        for g in range(n_gaussians):
            sums, squares = first[segment, g], second[segment, g]
            mean, variance = means[g], variances[g]
            for t in range(segments[segment], segments[segment + 1]):
                weight = posteriors[g, t]
                if weight == 0.0:
                    continue
                for j in range(n_features):
                    gap, expected = frames[t, j] - mean[j], variance[j]
                    sums[j] += 0.0 if np.isnan(gap) else weight * gap
                    squares[j] += weight * (expected if np.isnan(gap) else gap * gap)
    return first, second


@kernel
def full_moments(
    frames: Array, posteriors: Array, segments: Array, means: Array, second: Array
) -> Array:
    """Return the weighted sums of x - mean, and add its outer products to `second`.

    `second` has shape (n_segments, n_gaussians or 1, n_features, n_features). Frames
    that weigh 0 are skipped, so they may hold NaN.
    """
    n_gaussians, size = means.shape
    first = np.zeros((len(segments) - 1, n_gaussians, size))
    rows, centres = padded(frames), padded(means)
    gaps, sums, lower = aligned(_TILE, size), aligned(1, size), aligned(size, size)
    width, used, roots = rows.shape[1], np.empty(_TILE, np.int64), np.empty(_TILE)
    for segment in range(len(segments) - 1):
        for g in range(n_gaussians):
            transposed, t, stop = (
                posteriors[g],
                segments[segment],
                segments[segment + 1],
            )
            started = False
            while t < stop:
                n_used = 0
                while t < stop and n_used < _TILE:
                    used[n_used], roots[n_used] = t, transposed[t]
                    n_used += transposed[t] != 0.0
                    t += 1
                for k in range(n_used):
                    roots[k] = np.sqrt(roots[k])
                for j in range(0, width, LANES):
                    mean, linear = load(centres, g, j), load(sums, 0, j)
                    for k in range(n_used):
                        gap = spread(roots[k]) * (load(rows, used[k], j) - mean)
                        store(gaps, k, j, gap)
                        linear = linear + spread(roots[k]) * gap
                    store(sums, 0, j, linear)
                for i in range(0, size if n_used else 0, LANES):
                    left = gaps[:n_used, i : min(i + LANES, size)].T
                    multiply(left, gaps[:, : i + LANES], lower[i:], started)
                started |= n_used > 0
            out = second[segment, g % second.shape[1]]
            for i in range(size if started else 0):
                first[segment, g, i], sums[0, i] = sums[0, i], 0.0
                for j in range(size):
                    out[i, j] += lower[max(i, j), min(i, j)]
    return first
