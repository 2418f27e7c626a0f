"""Finding features whose values fall into two groups."""

from __future__ import annotations

import numpy as np

from .._data import Array

# The share of a Gaussian's variance that remains when it is cut in two.
GAUSSIAN_REMAINDER = 1 - 2 / np.pi
_SMALLEST_SIDE = 0.05


def best_cuts(points: Array, weights: Array) -> tuple[Array, Array]:
    """Return the share of each feature's variance left by its best cut, and the cut."""
    weights = weights / weights.sum()
    order = np.argsort(points, axis=0)
    values = np.take_along_axis(points, order, axis=0)
    gaps = values - weights @ points
    below = np.cumsum(weights[order], axis=0)
    sums = np.cumsum(weights[order] * gaps, axis=0)
    variances = (weights[order] * gaps**2).sum(axis=0)
    allowed = (abs(below - 0.5) < 0.5 - _SMALLEST_SIDE + 1e-9) & (values < values[-1])
    explained = np.divide(
        sums**2, below * (1 - below) * variances, out=np.zeros_like(sums), where=allowed
    )
    best = explained.argmax(axis=0), np.arange(points.shape[1])
    return 1 - explained[best], values[best]


def two_groups(points: Array, weights: Array) -> list[Array] | None:
    """Return the means of two groups, if some feature clearly has them."""
    remainders, cuts = best_cuts(points, weights)
    feature = remainders.argmin()
    # About four standard errors, for a Gaussian feature.
    chance = 1.3 * np.linalg.norm(weights) / weights.sum()
    if remainders[feature] > GAUSSIAN_REMAINDER - max(chance, 0.1):
        return None
    low = points[:, feature] <= cuts[feature]
    return [np.average(points[side], 0, weights[side]) for side in (low, ~low)]
