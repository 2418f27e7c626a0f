"""Gaussians with correlated features, on frames that have missing entries.

With precision K and missing block m, the missing entries are Gaussian with precision
K[m, m], so each frame costs one Cholesky factor of that block. `precisions` holds one
matrix a Gaussian, or one for all.
"""

import numpy as np

from .._data import Array
from ._compile import kernel


@kernel
def _complete(
    frame: Array, mean: Array, precision: Array, gap: Array, holes: Array, factor: Array
) -> int:
    """Set `gap` to E[x - mean], and return the number of missing entries.

    `holes` gets their indices, and `factor` the Cholesky factor of their precision.
    """
    n_holes = 0
    for j in range(len(frame)):
        gap[j] = frame[j] - mean[j]
        if np.isnan(frame[j]):
            gap[j] = 0.0
            holes[n_holes] = j
            n_holes += 1
    solved = factor[len(frame)]  # The spare row.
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
        value = 0.0
        for j in range(len(frame)):
            value -= row[j] * gap[j]
        for c in range(a):
            value -= factor[a, c] * solved[c]
        solved[a] = value / factor[a, a]
    for a in range(n_holes - 1, -1, -1):
        value = solved[a]
        for c in range(a + 1, n_holes):
            value -= factor[c, a] * gap[holes[c]]
        gap[holes[a]] = value / factor[a, a]
    return n_holes


@kernel
def marginal_log_densities(
    frames: Array, means: Array, precisions: Array, log_determinants: Array
) -> Array:
    """Return log densities (n_gaussians, n_frames) of the entries that are not NaN."""
    n_features = frames.shape[1]
    table = np.empty((len(means), len(frames)))
    gap, holes = np.empty(n_features), np.empty(n_features, np.int64)
    factor = np.empty((n_features + 1, n_features))
    for g in range(len(means)):
        precision = precisions[g % len(precisions)]
        for t in range(len(frames)):
            n_holes = _complete(frames[t], means[g], precision, gap, holes, factor)
            total = log_determinants[g % len(precisions)]
            total += (n_features - n_holes) * np.log(2 * np.pi)
            for a in range(n_holes):
                total += 2 * np.log(factor[a, a])
            for i in range(n_features):
                for j in range(n_features):
                    total += gap[i] * precision[i, j] * gap[j]
            table[g, t] = -0.5 * total if n_holes < n_features else 0.0
    return table


@kernel
def add_expected_gaps(
    frames: Array, posteriors: Array, means: Array, precisions: Array, out: Array
) -> None:
    """Add each frame's expected x - mean, over all Gaussians, to its row of `out`."""
    n_features = frames.shape[1]
    gap, holes = np.empty(n_features), np.empty(n_features, np.int64)
    factor = np.empty((n_features + 1, n_features))
    for g in range(len(means)):
        precision = precisions[g % len(precisions)]
        for t in range(len(frames)):
            if posteriors[g, t] != 0.0:
                _complete(frames[t], means[g], precision, gap, holes, factor)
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
    gap, holes = np.empty(n_features), np.empty(n_features, np.int64)
    factor = np.empty((n_features + 1, n_features))
    column = np.empty(n_features)
    for g in range(len(means)):
        precision = precisions[g % len(precisions)]
        for t in range(len(frames)):
            weight = posteriors[g, t]
            if weight == 0.0:
                continue
            n_holes = _complete(frames[t], means[g], precision, gap, holes, factor)
            out = second[segment_of[t], g % second.shape[1]]
            for i in range(n_features):
                first[segment_of[t], g, i] += weight * gap[i]
                for j in range(n_features):
                    out[i, j] += weight * gap[i] * gap[j]
            # Each row of the factor's inverse adds one term of the holes' covariance.
            for row in range(n_holes):
                for a in range(row, -1, -1):
                    value = 1.0 if a == row else 0.0
                    for c in range(a + 1, row + 1):
                        value -= factor[c, a] * column[c]
                    column[a] = value / factor[a, a]
                for a in range(row + 1):
                    for b in range(row + 1):
                        out[holes[a], holes[b]] += weight * column[a] * column[b]
