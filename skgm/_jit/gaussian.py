"""Distances to Gaussians' means, and moments about them."""

import numpy as np

from .._data import Array
from ._compile import kernel, wide_vectors

# Products run on tiles of this many frames, which stay in the fastest caches.
_TILE = 96


@kernel
def _aligned(n_rows: int, n_columns: int) -> Array:
    """Return zeros in rows of whole cache lines, which BLAS reads twice as fast."""
    n_columns = -(-n_columns // 8) * 8
    buffer = np.zeros(n_rows * n_columns + 8)
    start = -np.int64(buffer.ctypes.data) % 64 // 8
    return buffer[start : start + n_rows * n_columns].reshape(n_rows, n_columns)


@kernel
def _transpose(frames: Array, start: int, centre: Array, tile: Array, row: int) -> None:
    """Write frames - centre from `start` on into the columns of `tile`, from `row`."""
    part = frames[start : start + _TILE]
    for j in range(frames.shape[1]):
        out, middle = tile[row + j], centre[j]
        for t in range(len(part)):
            out[t] = part[t, j] - middle


@kernel
def _expand(frames: Array, start: int, centre: Array, full: bool, tile: Array) -> None:
    """Fill a tile with the rows 1, x, and x_j * x_j or all x_i * x_j for i <= j."""
    wide_vectors()
    n_features = frames.shape[1]
    _transpose(frames, start, centre, tile, 1)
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
    tile, product = _aligned(weights.shape[1], _TILE), _aligned(len(weights), _TILE)
    for start in range(0, len(frames), _TILE):
        _expand(frames, start, centre, full, tile)
        np.dot(weights, tile, product)
        for g in range(len(weights)):
            out, source = table[g, start : start + _TILE], product[g]
            for t in range(len(out)):
                out[t] = source[t]
    return table


@kernel
def _expanded_sums(
    frames: Array, centre: Array, full: bool, posteriors: Array, segments: Array
) -> Array:
    """Return posteriors @ expansion.T for each segment, with some spare columns."""
    wide_vectors()
    n_gaussians, size = len(posteriors), frames.shape[1]
    product = _aligned(
        n_gaussians, 1 + size + (size * (size + 1) // 2 if full else size)
    )
    n_terms = product.shape[1]
    sums = np.zeros((len(segments) - 1, n_gaussians, n_terms))
    space = _aligned(1, n_gaussians * _TILE)[0]
    # BLAS is fastest with a row a frame, but few features vectorise only by column.
    by_row = size > 8 and not full
    tile = _aligned(_TILE, n_terms) if by_row else _aligned(n_terms, _TILE)
    for segment in range(len(segments) - 1):
        for start in range(segments[segment], segments[segment + 1], _TILE):
            part = frames[start : min(start + _TILE, segments[segment + 1])]
            length = len(part) if by_row else _TILE
            shares = space[: n_gaussians * length].reshape(n_gaussians, length)
            for g in range(n_gaussians):
                out, source = shares[g], posteriors[g, start:]
                for t in range(len(part)):
                    out[t] = source[t]
                for t in range(len(part), length):
                    out[t] = 0.0
            if by_row:
                for t in range(length):
                    tile[t, 0] = 1.0
                    linear, squares = tile[t, 1:], tile[t, 1 + size :]
                    for j in range(size):
                        gap = part[t, j] - centre[j]
                        linear[j], squares[j] = gap, gap * gap
                np.dot(shares, tile[:length], product)
            else:
                _expand(part, 0, centre, full, tile)
                np.dot(shares, tile.T, product)
            for g in range(n_gaussians):
                for j in range(n_terms):
                    sums[segment, g, j] += product[g, j]
    return sums


@kernel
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
    all_sums = _expanded_sums(frames, centre, full, posteriors, segments)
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
def whitened_scores(
    frames: Array, centre: Array, whiteners: Array, shifts: Array, constants: Array
) -> Array:
    """Return constants[g] - |whiteners[g] @ (x - centre) - shifts[g]|^2 / 2."""
    wide_vectors()
    n_gaussians, n_rows, n_features = whiteners.shape
    table = np.empty((n_gaussians, len(frames)))
    tile, white = _aligned(n_features, _TILE), _aligned(n_rows, _TILE)
    for start in range(0, len(frames), _TILE):
        _transpose(frames, start, centre, tile, 0)
        for g in range(n_gaussians):
            np.dot(whiteners[g], tile, white)
            out = table[g, start : start + _TILE]
            for t in range(len(out)):
                out[t] = constants[g]
            for j in range(n_rows):
                row, shift = white[j], shifts[g, j]
                for t in range(len(out)):
                    gap = row[t] - shift
                    out[t] -= 0.5 * gap * gap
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
                    gap, spread = frames[t, j] - mean[j], variance[j]
                    sums[j] += 0.0 if np.isnan(gap) else weight * gap
                    squares[j] += weight * (spread if np.isnan(gap) else gap * gap)
    return first, second


@kernel
def full_moments(
    frames: Array, posteriors: Array, segments: Array, means: Array, second: Array
) -> Array:
    """Return the weighted sums of x - mean, and add its outer products to `second`.

    `second` has shape (n_segments, n_gaussians or 1, n_features, n_features).
    """
    n_gaussians, n_features = means.shape
    first = np.zeros((len(segments) - 1, n_gaussians, n_features))
    gaps = _aligned(max(_TILE, n_features), n_features)
    product = _aligned(gaps.shape[1], gaps.shape[1])
    for segment in range(len(segments) - 1):
        stop = segments[segment + 1]
        for g in range(n_gaussians):
            sums, mean = first[segment, g], means[g]
            out = second[segment, g % second.shape[1]]
            n_used = 0
            for t in range(segments[segment], stop):
                if posteriors[g, t] != 0.0:
                    root, frame, row = (
                        np.sqrt(posteriors[g, t]),
                        frames[t],
                        gaps[n_used],
                    )
                    for j in range(n_features):
                        gap = root * (frame[j] - mean[j])
                        row[j] = gap
                        sums[j] += root * gap
                    n_used += 1
                if n_used == len(gaps) or (n_used and t == stop - 1):
                    np.dot(gaps[:n_used].T, gaps[:n_used], product)
                    for i in range(n_features):
                        for j in range(n_features):
                            out[i, j] += product[i, j]
                    n_used = 0
    return first
