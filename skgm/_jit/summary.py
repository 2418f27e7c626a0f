"""Passes over the data that describe it before training."""

import numpy as np

from .._data import Array
from ._compile import kernel


@kernel
def add_column_moments(
    frames: Array, weights: Array, origin: Array, sums: Array
) -> None:
    """Add the weighted powers 0, 1 and 2 of x - origin to the rows of `sums`.

    Entries of `origin` that are NaN become their column's first observed value, which
    keeps the sums of a constant column at exactly zero.
    """
    for j in range(frames.shape[1]):
        for t in range(len(frames)):
            if not np.isnan(origin[j]):
                break
            origin[j] = frames[t, j]
    count, first, second = sums[0], sums[1], sums[2]
    for t in range(len(frames)):
        for j in range(frames.shape[1]):
            gap = frames[t, j] - origin[j]
            weight = 0.0 if np.isnan(gap) else weights[t]
            gap = 0.0 if np.isnan(gap) else gap
            count[j] += weight
            first[j] += weight * gap
            second[j] += weight * gap * gap


def project(frames: Array, mean: Array, direction: Array) -> Array:
    """Return (frames - mean) @ direction, skipping NaN; equal rows get equal bits."""
    keys = np.empty(len(frames))
    _project(frames, mean, direction, keys)
    return keys


@kernel
def _project(frames: Array, mean: Array, direction: Array, keys: Array) -> None:
    for t in range(len(frames)):
        total = 0.0
        for j in range(frames.shape[1]):
            term = (frames[t, j] - mean[j]) * direction[j]
            total += 0.0 if np.isnan(term) else term
        keys[t] = total
