"""Gaussian log densities and moments as matrix products, where those are accurate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np

from .._data import Array
from .._jit import gaussian as kernels

LOG_2PI = float(np.log(2 * np.pi))

# An expanded square loses about this factor times the rounding error.
_MAX_CANCELLATION = 1e6

upper_triangle = cache(np.triu_indices)


@dataclass(frozen=True)
class Expansion:
    """Scores as `weights` times [1, x, second-order terms], for x = frame - centre."""

    weights: Array
    centre: Array
    shifts: Array  # The means, less the centre.
    full: bool

    def __call__(self, frames: Array) -> Array:
        return kernels.expanded_scores(frames, self.centre, self.full, self.weights)

    def moments(
        self, frames: Array, posteriors: Array, segments: Array
    ) -> tuple[Array, Array, Array]:
        """Return the weighted sums of 1, x - mean, and its squares or products."""
        counts, first, second = kernels.expanded_moments(
            frames, self.centre, self.full, posteriors, segments, self.shifts
        )
        return counts, first, second.reshape(*first.shape, -1) if self.full else second


# From complete frames to a new table of log densities.
Scorer: TypeAlias = Callable[[Array], Array]


def centre_of(means: Array) -> Array:
    """Return the midrange, which is exact where all means agree."""
    return (means.min(axis=0) + means.max(axis=0)) / 2


def expands_safely(shifts: Array, variances: Array) -> bool:
    return bool((shifts**2 / variances).max() < _MAX_CANCELLATION)


def diagonal_scorer(
    means: Array, variances: Array, log_jacobian: float = 0.0
) -> Scorer:
    centre = centre_of(means)
    shifts = means - centre
    if not expands_safely(shifts, variances):
        return lambda x: (
            kernels.diagonal_log_densities(x, means, variances) + log_jacobian
        )
    terms = (shifts**2 / variances + np.log(variances) + LOG_2PI).sum(axis=1)
    columns = [log_jacobian - 0.5 * terms, shifts / variances, -0.5 / variances]
    return Expansion(np.column_stack(columns), centre, shifts, full=False)


def transformed_scorer(
    means: Array, transform: Array, variances: Array, log_jacobian: float
) -> Scorer:
    """Score Gaussians that are all diagonal after one linear transform."""
    centre = centre_of(means)
    inner = diagonal_scorer((means - centre) @ transform.T, variances, log_jacobian)
    return lambda frames: inner((frames - centre) @ transform.T)


def full_scorer(
    means: Array, whiteners: Array, log_determinants: Array, variances: Array
) -> Scorer:
    n_gaussians, n_features = means.shape
    constants = -0.5 * (log_determinants + n_features * LOG_2PI)
    centre = centre_of(means)
    shifts = means - centre
    white = np.einsum("gij,gj->gi", whiteners, shifts)
    # Forming all products of features pays only when many Gaussians share them.
    if n_features > min(8 + n_gaussians, 4 * n_gaussians, 64) or not expands_safely(
        abs(shifts) + np.sqrt(variances), 1 / (whiteners**2).sum(axis=1)
    ):
        rest = centre, whiteners, kernels.spans_of(whiteners), white, constants
        return lambda frames: kernels.whitened_scores(frames, *rest)
    i, j = upper_triangle(n_features)
    columns = [
        constants - 0.5 * (white**2).sum(axis=1),
        np.einsum("gij,gi->gj", whiteners, white),
        (whiteners.mT @ whiteners)[:, i, j] * np.where(i == j, -0.5, -1.0),
    ]
    weights = np.ascontiguousarray(np.column_stack(columns))
    return Expansion(weights, centre, shifts, full=True)


def pooled_moments(
    frames: Array, posteriors: Array, means: Array
) -> tuple[Array, Array]:
    """Return the sums of x - mean, and its outer products summed over all Gaussians."""
    centre = centre_of(means)
    frames, shifts = frames - centre, means - centre
    linear = posteriors @ frames
    first = linear - posteriors.sum(axis=1)[:, None] * shifts
    frames *= np.sqrt(posteriors.sum(axis=0))[:, None]
    return first, (frames.T @ frames - shifts.T @ linear - first.T @ shifts)[None]
