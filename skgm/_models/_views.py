"""Ways of looking at frames, in which states may show as clusters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._data import Array, Sequences
from .._emissions import GAUSSIAN_REMAINDER, best_cuts

_SMOOTHED_FRAMES = 9


def standardize(points: Array, weights: Array) -> Array:
    """Give each column mean 0 and variance 1, with missing entries at the mean."""
    seen = ~np.isnan(points) * weights[:, None]
    seen /= np.maximum(seen.sum(axis=0), 1e-300)
    sizes = np.maximum(np.nan_to_num(abs(points)).max(axis=0), 1e-300)
    filled = np.nan_to_num(points) / sizes
    gaps = (filled - (seen * filled).sum(axis=0)) * (seen > 0)
    std = np.sqrt((seen * gaps**2).sum(axis=0))
    return gaps / np.where(std > 1e-14, std, np.inf)


def views_of(features: Array, subset: Sequences) -> Iterator[tuple[Array, bool]]:
    """Yield points to cluster, and whether they are averaged over time."""
    weights = subset.frame_weights
    points = standardize(features, weights)
    yield points, False
    # Long tails would take clusters for themselves.
    limits = np.quantile(points, [0.02, 0.98], axis=0)
    tame = standardize(np.clip(points, *limits).round(12), weights)
    # Features that fall into groups outweigh those that are mere noise.
    remainders = np.maximum(best_cuts(tame, weights)[0], 0.1)
    yield tame * (GAUSSIAN_REMAINDER / remainders) ** 2, False
    spread = np.sqrt(np.linalg.norm(tame, axis=1, keepdims=True))
    if subset.n_frames == len(subset):
        yield spread, False
        return
    for view in (tame, spread):
        yield uniform_filter1d(view, _SMOOTHED_FRAMES, axis=0), True


def without_outliers(subset: Sequences, columns: Array) -> tuple[Sequences, Array]:
    """Hide a lone outlier or two, which would be given a state of their own.

    Return each frame's distance too: how far it lies outside the range of the rest, in
    units of that range.
    """
    frames = subset.frames[:, columns]
    ordered = np.sort(frames, axis=0)
    n_seen = np.count_nonzero(~np.isnan(ordered), axis=0)
    ranks = np.clip([np.full_like(n_seen, 2), n_seen - 3], 0, len(ordered) - 1)
    low, high = np.take_along_axis(ordered, ranks, 0)
    ranges = np.where((n_seen >= 50) & (high > low), high - low, np.inf)
    beyond = np.nan_to_num(np.maximum(low - frames, frames - high) / ranges)
    distances = beyond.max(axis=1, initial=0.0)
    if distances.max() <= 0.5:
        return subset, distances
    values = subset.frames.copy()
    values[np.ix_(distances > 0.5, columns)] = np.nan
    return replace(subset, values=values, has_missing=True), distances
