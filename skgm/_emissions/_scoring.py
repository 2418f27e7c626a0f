"""Gaussian log densities and moments as matrix products, wherever those are accurate."""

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
class Design:
    """The rows [1, x, second-order terms] of frames less a centre."""

    rows: Array
    shifts: Array  # The means, less the same centre.
    full: bool

    def moments(self, posteriors: Array) -> tuple[Array, Array]:
        """Return the weighted sums of x - mean, and of its squares or products."""
        shifts, n_features = self.shifts, self.shifts.shape[1]
        sums = posteriors @ self.rows.T
        linear, quadratic = sums[:, 1 : 1 + n_features], sums[:, 1 + n_features :]
        first = linear - sums[:, :1] * shifts
        if not self.full:
            return first, quadratic - shifts * (linear + first)
        i, j = upper_triangle(n_features)
        second = np.empty((len(sums), n_features, n_features))
        second[:, i, j] = second[:, j, i] = (
            quadratic - shifts[:, i] * linear[:, j] - first[:, i] * shifts[:, j]
        )
        return first, second


# From complete frames to log densities, with the design if statistics can reuse it.
Scorer: TypeAlias = Callable[[Array], tuple[Array, Design | None]]


def centre_of(means: Array) -> Array:
    """Return the midrange, which is exact where all means agree."""
    return (means.min(axis=0) + means.max(axis=0)) / 2


def expands_safely(shifts: Array, variances: Array) -> bool:
    return bool((shifts**2 / variances).max() < _MAX_CANCELLATION)


def diagonal_scorer(means: Array, variances: Array) -> Scorer:
    centre = centre_of(means)
    shifts = means - centre
    if not expands_safely(shifts, variances):
        return lambda x: (kernels.diagonal_log_densities(x, means, variances), None)
    constants = (shifts**2 / variances + np.log(variances) + LOG_2PI).sum(axis=1)
    weights = np.column_stack([-0.5 * constants, shifts / variances, -0.5 / variances])

    def score(frames: Array) -> tuple[Array, Design]:
        rows = kernels.expand_squares(frames, centre)
        return weights @ rows, Design(rows, shifts, full=False)

    return score


def transformed_scorer(
    means: Array, transform: Array, variances: Array, log_jacobian: float
) -> Scorer:
    """Score Gaussians that are all diagonal after one linear transform."""
    centre = centre_of(means)
    inner = diagonal_scorer((means - centre) @ transform.T, variances)

    def score(frames: Array) -> tuple[Array, None]:
        table = inner((frames - centre) @ transform.T)[0]
        table += log_jacobian
        return table, None

    return score


def full_scorer(
    means: Array, whiteners: Array, log_determinants: Array, variances: Array
) -> Scorer:
    n_gaussians, n_features = means.shape
    constants = log_determinants + n_features * LOG_2PI

    def score_directly(frames: Array) -> tuple[Array, None]:
        distances = kernels.whitened_distances(frames, means, whiteners)
        return -0.5 * (distances + constants[:, None]), None

    # Forming all products of features pays only when many Gaussians share them.
    if n_features > min(8 + n_gaussians, 4 * n_gaussians, 64):
        return score_directly
    centre = centre_of(means)
    shifts = means - centre
    precisions = whiteners.mT @ whiteners
    if not expands_safely(
        abs(shifts) + np.sqrt(variances), 1 / np.einsum("gii->gi", precisions)
    ):
        return score_directly
    linear = np.einsum("gij,gj->gi", precisions, shifts)
    i, j = upper_triangle(n_features)
    weights = np.column_stack(
        [
            -0.5 * (constants + (linear * shifts).sum(axis=1)),
            linear,
            precisions[:, i, j] * np.where(i == j, -0.5, -1.0),
        ]
    )

    def score(frames: Array) -> tuple[Array, Design]:
        rows = kernels.expand_products(frames, centre)
        return weights @ rows, Design(rows, shifts, full=True)

    return score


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
