"""Gaussians with correlated features, on frames that have missing entries.

With precision K and missing block m, the missing entries are Gaussian with precision
K[m, m]. Frames are visited in runs with the same holes, each of which costs one
Cholesky factor of that block. `precisions` holds one matrix a Gaussian, or one for all.
"""

import numpy as np

from .._data import Array
from ._compile import helper, kernel
from ._vectors import aligned, multiply, padded

_TILE = 64


@helper
def _runs(frames: Array) -> tuple[Array, Array]:
    """Return an order of the frames, and the bounds of its runs with equal holes."""
    n_frames, n_features = frames.shape
    order, later = np.arange(n_frames), np.empty(n_frames, np.int64)
    # A radix sort, which is stable, so a run's frames keep their order.
    for j in range(n_features):
        n_early = n_later = 0
        for t in order:
            if np.isnan(frames[t, j]):
                later[n_later] = t
                n_later += 1
            else:
                order[n_early] = t
                n_early += 1
        for i in range(n_later):
            order[n_early + i] = later[i]
    bounds, n_runs = np.empty(n_frames + 1, np.int64), 0
    for i in range(n_frames):
        differs = i == 0
        for j in range(n_features):
            differs |= np.isnan(frames[order[i], j]) != np.isnan(
                frames[order[i - 1], j]
            )
        if differs:
            bounds[n_runs] = i
            n_runs += 1
    bounds[n_runs] = n_frames
    return order, bounds[: n_runs + 1]


@helper
def _factorize(frame: Array, precision: Array, holes: Array, factor: Array) -> int:
    """Return the number of missing entries.

    `holes` gets their indices, and `factor` the Cholesky factor of their precision.
    """
    n_holes = 0
    for j in range(len(frame)):
        if np.isnan(frame[j]):
            holes[n_holes] = j
            n_holes += 1
    for a in range(n_holes):
        row = precision[holes[a]]
        for b in range(a + 1):
            value = row[holes[b]]
            for c in range(b):
                value -= factor[a, c] * factor[b, c]
            if a == b:
                factor[a, a] = np.sqrt(max(value, 1e-15 * row[holes[a]]))
            else:
                factor[a, b] = value / factor[b, b]
    return n_holes


@helper
def _complete(
    frame: Array, mean: Array, precision: Array, gap: Array, holes: Array, factor: Array
) -> None:
    """Set `gap` to E[x - mean]."""
    for j in range(len(frame)):
        gap[j] = 0.0 if np.isnan(frame[j]) else frame[j] - mean[j]
    solved = factor[len(frame)]  # The spare row.
    for a in range(len(holes)):
        row = precision[holes[a]]
        value = 0.0
        for j in range(len(frame)):
            value -= row[j] * gap[j]
        for c in range(a):
            value -= factor[a, c] * solved[c]
        solved[a] = value / factor[a, a]
    for a in range(len(holes) - 1, -1, -1):
        solved[a] /= factor[a, a]
        gap[holes[a]] = value = solved[a]
        for c in range(a):
            solved[c] -= factor[a, c] * value


@helper
def _add_covariance(holes: Array, factor: Array, weight: float, out: Array) -> None:
    """Add the holes' covariance: one term for each row of the factor's inverse."""
    column = factor[len(out)]
    for row in range(len(holes)):
        for a in range(row, -1, -1):
            value = 1.0 if a == row else 0.0
            for c in range(a + 1, row + 1):
                value -= factor[c, a] * column[c]
            column[a] = value / factor[a, a]
        for a in range(row + 1):
            for b in range(row + 1):
                out[holes[a], holes[b]] += weight * column[a] * column[b]


@kernel
def marginal_log_densities(
    frames: Array, means: Array, precisions: Array, log_determinants: Array
) -> Array:
    """Return log densities (n_gaussians, n_frames) of the entries that are not NaN."""
    n_features = frames.shape[1]
    table = np.empty((len(means), len(frames)))
    gaps, pulls = aligned(_TILE, n_features), aligned(_TILE, n_features)
    holes, factor = (
        np.empty(n_features, np.int64),
        np.empty((n_features + 1, n_features)),
    )
    order, bounds = _runs(frames)
    for g in range(len(means)):
        precision, run, n_holes, constant = precisions[g % len(precisions)], 0, 0, 0.0
        wide = padded(precision)
        for start in range(0, len(frames), _TILE):
            size = min(_TILE, len(frames) - start)
            for k in range(size):
                t = order[start + k]
                if start + k == bounds[run]:
                    n_holes, run = (
                        _factorize(frames[t], precision, holes, factor),
                        run + 1,
                    )
                    constant = log_determinants[g % len(precisions)]
                    constant += (n_features - n_holes) * np.log(2 * np.pi)
                    for a in range(n_holes):
                        constant += 2 * np.log(factor[a, a])
                _complete(
                    frames[t], means[g], precision, gaps[k], holes[:n_holes], factor
                )
                table[g, t] = -0.5 * constant if n_holes < n_features else 0.0
            multiply(gaps[:size, :n_features], wide, pulls, False)
            for k in range(size):
                t, total = order[start + k], 0.0
                for j in range(n_features):
                    # The precision times the gap is zero at the holes.
                    total += 0.0 if np.isnan(frames[t, j]) else gaps[k, j] * pulls[k, j]
                table[g, t] -= 0.5 * total
    return table


@kernel
def add_expected_gaps(
    frames: Array, posteriors: Array, means: Array, precisions: Array, out: Array
) -> None:
    """Add each frame's expected x - mean, over all Gaussians, to its row of `out`."""
    n_features = frames.shape[1]
    gap, holes = np.empty(n_features), np.empty(n_features, np.int64)
    factor = np.empty((n_features + 1, n_features))
    order, bounds = _runs(frames)
    for g in range(len(means)):
        precision = precisions[g % len(precisions)]
        for run in range(len(bounds) - 1):
            n_holes = -1
            for t in order[bounds[run] : bounds[run + 1]]:
                if posteriors[g, t] == 0.0:
                    continue
                if n_holes < 0:
                    n_holes = _factorize(frames[t], precision, holes, factor)
                _complete(frames[t], means[g], precision, gap, holes[:n_holes], factor)
                for j in range(n_features):
                    out[t, j] += posteriors[g, t] * gap[j]


@kernel
def add_expected_moments(
    frames: Array,
    posteriors: Array,
    segment_of: Array,
    means: Array,
    precisions: Array,
    first: Array,
    second: Array,
) -> None:
    """Add the expected x - mean and its outer product to each frame's segment."""
    n_features = frames.shape[1]
    gaps, weighted = aligned(_TILE, n_features), aligned(_TILE, n_features)
    holes, factor = (
        np.empty(n_features, np.int64),
        np.empty((n_features + 1, n_features)),
    )
    sums = aligned(n_features, n_features)
    order, bounds = _runs(frames)
    for g in range(len(means)):
        precision, size = precisions[g % len(precisions)], 0
        for run in range(len(bounds) - 1):
            n_holes, owed = -1, 0.0
            for place in range(bounds[run], bounds[run + 1]):
                t = order[place]
                weight, segment = posteriors[g, t], segment_of[t]
                out = second[segment, g % second.shape[1]]
                if weight != 0.0:
                    if n_holes < 0:
                        n_holes = _factorize(frames[t], precision, holes, factor)
                    _complete(
                        frames[t],
                        means[g],
                        precision,
                        gaps[size],
                        holes[:n_holes],
                        factor,
                    )
                    for i in range(n_features):
                        weighted[size, i] = weight * gaps[size, i]
                        first[segment, g, i] += weighted[size, i]
                    owed, size = owed + weight, size + 1
                ends = (
                    place + 1 == len(order) or segment_of[order[place + 1]] != segment
                )
                if owed != 0.0 and (ends or place + 1 == bounds[run + 1]):
                    _add_covariance(holes[:n_holes], factor, owed, out)
                    owed = 0.0
                if size == _TILE or (size and ends):
                    multiply(weighted[:size, :n_features].T, gaps, sums, False)
                    for i in range(n_features):
                        for j in range(n_features):
                            out[i, j] += sums[i, j]
                    size = 0
