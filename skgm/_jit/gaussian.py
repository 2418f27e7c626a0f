"""Distances to Gaussians' means, and moments about them."""

import numpy as np

from .._data import Array
from ._compile import helper, kernel
from ._vectors import LANES, aligned, load, multiply, padded, spread, store, transpose

# Products run on tiles of this many frames, which stay in the fastest caches.
_TILE = 96


@helper
def _centre(frames: Array, centre: Array, tile: Array) -> None:
    """Write frames - centre into the first columns of `tile`."""
    transpose(frames, tile)
    for j in range(len(centre)):
        for t in range(0, len(frames), LANES):
            store(tile, j, t, load(tile, j, t) - spread(centre[j]))


@helper
def _expand(frames: Array, centre: Array, full: bool, tile: Array) -> None:
    """Fill a tile with the rows 1, x, and x_j * x_j or all x_i * x_j for i <= j."""
    _centre(frames, centre, tile[1:])
    size = len(centre)
    for t in range(0, len(frames), LANES):
        store(tile, 0, t, spread(1.0))
        row = 1 + size
        for i in range(1, 1 + size):
            for j in range(i, 1 + size if full else i + 1):
                store(tile, row, t, load(tile, i, t) * load(tile, j, t))
                row += 1


def expanded_scores(frames: Array, centre: Array, full: bool, weights: Array) -> Array:
    """Return weights @ expansion, of shape (n_gaussians, n_frames)."""
    table = np.empty((len(weights), len(frames)))
    _fill_scores(frames, centre, full, weights, table)
    return table


@kernel
def _fill_scores(
    frames: Array, centre: Array, full: bool, weights: Array, table: Array
) -> None:
    tile, scores = aligned(weights.shape[1], _TILE), aligned(len(weights), _TILE)
    for start in range(0, len(frames), _TILE):
        part = frames[start : start + _TILE]
        _expand(part, centre, full, tile)
        whole = len(part) & -LANES
        multiply(weights, tile[:, : len(part) + -len(part) % LANES], scores, False)
        for g in range(len(weights)):
            for t in range(0, whole, LANES):
                store(table, g, start + t, load(scores, g, t))
            for t in range(len(part) % LANES):
                table[g, start + whole + t] = scores[g, whole + t]


@kernel
def _sums_by_row(
    frames: Array, centre: Array, posteriors: Array, segments: Array, sums: Array
) -> None:
    """Add posteriors @ [1, x, x * x] to each segment's sums, for 8 features or more."""
    size = frames.shape[1]
    tile = aligned(_TILE, 1 + 2 * size)
    for segment in range(len(segments) - 1):
        for start in range(segments[segment], segments[segment + 1], _TILE):
            stop = min(start + _TILE, segments[segment + 1])
            for t in range(stop - start):
                tile[t, 0] = 1.0
                for column in range(0, size, LANES):
                    j = min(column, size - LANES)
                    gap = load(frames, start + t, j) - load(centre, 0, j)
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
    _, n_gaussians, n_terms = sums.shape
    tile, transposed = aligned(n_terms, _TILE), aligned(_TILE, n_gaussians)
    product = aligned(n_terms, n_gaussians)
    for segment in range(len(segments) - 1):
        first, stop = segments[segment], segments[segment + 1]
        for start in range(first, stop, _TILE):
            end = min(start + _TILE, stop)
            _expand(frames[start:end], centre, full, tile)
            transpose(posteriors[:, start:end], transposed)
            multiply(tile[:, : end - start], transposed, product, start > first)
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
        _sums_by_row(frames, centre[None], posteriors, segments, sums)
    else:
        sums = np.zeros((n_segments, n_gaussians, n_terms))
        _sums_by_column(frames, centre, full, posteriors, segments, sums)
    first = np.empty((n_segments, n_gaussians, size))
    second = np.empty((n_segments, n_gaussians, size * size if full else size))
    _about_means(sums, shifts, full, first, second)
    return sums[:, :, 0].copy(), first, second


@kernel
def _about_means(
    sums: Array, shifts: Array, full: bool, first: Array, second: Array
) -> None:
    n_gaussians, size = shifts.shape
    for s in range(len(sums)):
        for g in range(n_gaussians):
            term = 1 + size
            for i in range(size):
                gap = first[s, g, i] = sums[s, g, 1 + i] - sums[s, g, 0] * shifts[g, i]
                for j in range(i, size if full else i + 1):
                    value = sums[s, g, term] - shifts[g, i] * sums[s, g, 1 + j]
                    value -= gap * shifts[g, j]
                    second[s, g, i * size + j if full else i] = value
                    second[s, g, j * size + i if full else i] = value
                    term += 1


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
        _centre(frames[start : start + _TILE], centre, tile)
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


def diagonal_moments(
    frames: Array, posteriors: Array, segments: Array, means: Array, variances: Array
) -> tuple[Array, Array]:
    """Return the weighted sums of x - mean and of its square, for each segment.

    A missing entry adds its expectations: 0 and the variance.
    """
    shape = len(segments) - 1, *means.shape
    first, second = np.zeros(shape), np.zeros(shape)
    _add_diagonal(frames, posteriors, segments, means, variances, first, second)
    return first, second


@kernel
def _add_diagonal(
    frames: Array,
    posteriors: Array,
    segments: Array,
    means: Array,
    variances: Array,
    first: Array,
    second: Array,
) -> None:
    n_gaussians, n_features = means.shape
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
