"""The training frames in brief: location, scale and a sample of bounded size."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._jit import summary as kernels


@dataclass(frozen=True, eq=False)
class Summary:
    """Nothing here depends on the order of the data, and a weight equals repetition.

    Attributes
    ----------
    mean, std : ndarray of shape (n_features,)
        `std` is positive. A constant feature takes it from the whole data set that
        these frames were drawn from, or else gets 1.
    scale : ndarray of shape (n_features,)
        `std`, unless wide gaps or outliers inflate that tenfold.
    varies : ndarray of shape (n_features,)
        False for features that are constant in the whole data set.
    sample : ndarray of shape (n_sampled, n_features)
        Distinct frames; they may hold NaN.
    sample_weights : ndarray of shape (n_sampled,)
    """

    mean: Array
    std: Array
    scale: Array
    varies: Array
    sample: Array
    sample_weights: Array

    @cached_property
    def standardized(self) -> Array:
        """The sample in standard units, with missing entries at the mean."""
        return np.nan_to_num((self.sample - self.mean) / self.std)


def summarize(data: Sequences, sample_size: int = 4096) -> Summary:
    mean, std = _moments(data)
    if not std.all() and data.whole is not None:
        whole_mean, whole_std = _moments(data.whole.take(data.whole.weights > 0))
        mean = np.where(np.isnan(mean), whole_mean, mean)
        std = np.where(std > 0, std, whole_std)
    varies = std > 0
    mean, std = np.nan_to_num(mean), np.where(varies, std, 1.0)
    sample, weights = _sample(data, mean, std, sample_size)
    scale = np.where(varies, np.minimum(std, 10 * _local_spread(sample)), 1.0)
    return Summary(mean, std, scale, varies, sample, weights)


def _moments(data: Sequences) -> tuple[Array, Array]:
    """Return means (NaN if never observed) and deviations (0 if constant)."""
    origin, sums = data.parts.reduce(_power_sums, _merge_power_sums)
    shift, square = sums[1:] / np.where(sums[0] > 0, sums[0], 1.0)
    mean, std = origin + shift, np.sqrt(np.maximum(square - shift**2, 0.0))
    # Differences in the last bit are rounding, not signal.
    varies = std > np.maximum(np.finfo(float).eps * abs(mean), 1e-100)
    return mean, np.where(varies, std, 0.0)


def _power_sums(part: Sequences) -> tuple[Array, Array]:
    origin, sums = np.full(part.n_features, np.nan), np.zeros((3, part.n_features))
    for window in part.windows(part.n_features):
        kernels.add_column_moments(window.frames, window.frame_weights, origin, sums)
    return origin, sums


def _merge_power_sums(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    origin, sums = parts[0]
    for own, (count, first, second) in parts[1:]:
        origin = np.where(np.isnan(origin), own, origin)
        gap = np.nan_to_num(own - origin)
        moved = first + count * gap
        sums = sums + np.array([count, moved, second + gap * (first + moved)])
    return origin, sums


def hash_direction(n_features: int) -> Array:
    """Return a fixed direction along which distinct frames all but never coincide."""
    return np.cos(np.arange(1, n_features + 1))


def hash_rank(keys: Any) -> Any:
    """Scatter keys evenly between 0 and 1."""
    scaled = keys * 1e5
    return scaled - np.floor(scaled)  # Several times quicker than % 1.


def _sample(data: Sequences, mean: Array, std: Array, size: int) -> tuple[Array, Array]:
    """Keep the distinct frames that rank first by a hash of their value."""
    direction = hash_direction(data.n_features) / std

    def merge(samples: list[tuple[Array, ...]]) -> tuple[Array, ...]:
        keys, frames, weights = map(np.concatenate, zip(*samples))
        keys, kept, merged = np.unique(keys, return_index=True, return_inverse=True)
        within = hash_rank(keys) <= cutoff(keys)
        return keys[within], frames[kept[within]], np.bincount(merged, weights)[within]

    def cutoff(keys: Array) -> float:
        if len(keys) < size:
            return 1.0
        return np.partition(hash_rank(keys), size - 1)[size - 1]

    def of_part(part: Sequences) -> tuple[Array, ...]:
        sample: tuple[Array, ...] = np.empty(0), np.empty((0, len(mean))), np.empty(0)
        for window in part.windows(part.n_features // 8 + 1):
            keys = kernels.project(window.frames, mean, direction)
            wanted = hash_rank(keys) <= cutoff(sample[0])
            new = keys[wanted], window.frames[wanted], window.frame_weights[wanted]
            sample = merge([sample, new])
        return sample

    _, frames, weights = data.parts.reduce(of_part, merge)
    return frames, weights


def _local_spread(sample: Array) -> Array:
    """Estimate each feature's deviation from the typical gap between its quantiles."""
    values = np.sort(np.ascontiguousarray(sample.T))
    is_new = np.diff(values, prepend=-np.inf) > 0
    counts, distinct = is_new.sum(axis=1), values[is_new]
    spread, chosen = np.full(len(values), np.inf), counts >= 12
    starts, counts = (counts.cumsum() - counts)[chosen, None], counts[chosen, None]
    n_gaps, steps = np.minimum(counts // 4, 32), np.arange(33)
    knots = distinct[starts + np.minimum(steps, n_gaps) * (counts - 1) // n_gaps]
    gaps = np.sort(np.where(steps[:-1] < n_gaps, np.diff(knots), np.inf))
    # For a Gaussian, the median gap is about 3 deviations / n_gaps.
    typical = (np.take_along_axis(gaps, n_gaps // 2, 1) * n_gaps / 3)[:, 0]
    # Anything finer than this is noise around a few distinct values.
    spread[chosen] = np.maximum(typical, 1e-10 * (knots[:, -1] - knots[:, 0]))
    return spread
