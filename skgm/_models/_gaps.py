"""A higher floor for full covariances that few complete frames support."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._emissions import Full, Gaussians, Mixture
from .._emissions._covariance import floor_matrices
from .._training import Constraints, Fit, collect

# The floor is this many frames' part of the variances, but at most the second number.
_FRAMES, _HIGHEST = 2.0, 0.1


def train_with_gaps(
    train: Callable[[Any, Constraints], Fit[Any]],
    model: Any,
    data: Sequences,
    constraints: Constraints,
) -> Fit[Any]:
    """Train from a model on data with NaN, under a higher floor if they need one.

    A plane passes through any d complete frames of d features. A Gaussian that flattens
    onto it gives those frames unbounded density, and the frames with gaps cannot
    object. So there is no maximum, however many of those there are. The floor rules
    that out, and leaves alone an optimum that lies above it.
    """
    gaussians, summary = _gaussians(model), constraints.summary
    if (
        summary is None
        or type(gaussians) is not Gaussians
        or not isinstance(gaussians.covariance, Full)
        or "covariances" in constraints.frozen
        or gaussians.means.shape[1] != len(constraints.floor)
    ):
        return train(model, constraints)
    counts, floor = _own_floor(model, data, constraints)
    is_whole = ~np.isnan(summary.sample[:, summary.varies]).any(axis=1)
    n_whole = counts * np.average(is_whole, weights=summary.sample_weights)
    if not (n_whole < 2 * summary.varies.sum()).any() or is_whole.all():
        return train(model, constraints)
    while True:
        fit = train(_lifted(model, floor), replace(constraints, floor=floor))
        # A start may be far wider than the fit, and must not hold it up.
        matrices = _gaussians(fit.model).covariance.matrices
        if np.linalg.eigvalsh(matrices / np.sqrt(np.outer(floor, floor))).min() > 1.01:
            return fit
        lower = _own_floor(fit.model, data, constraints)[1]
        if (2 * lower >= floor).all():
            return fit
        floor = np.minimum(floor, lower)


def _gaussians(model: Any) -> Any:
    emission = getattr(model, "emission", None)
    return emission.components if type(emission) is Mixture else emission


def _own_floor(
    model: Any, data: Sequences, constraints: Constraints
) -> tuple[Array, Array]:
    """Return the frames of each covariance that has enough, and the floor they set."""
    assert constraints.summary is not None
    covariance = _gaussians(model).covariance
    counts = collect(model, data)["counts"][0] / constraints.one_frame
    counts = counts.reshape(len(covariance.matrices), -1).sum(axis=1)
    # The others would be singular with no gaps too, and get the usual warning.
    sound = counts > constraints.summary.varies.sum() + 1
    if not sound.any():
        return counts[sound], constraints.floor
    part = min(_FRAMES / counts[sound].mean(), _HIGHEST)
    least = part * covariance.variances[sound].min(axis=0)
    return counts[sound], np.maximum(constraints.floor, least)


def _lifted(model: Any, floor: Array) -> Any:
    old = _gaussians(model)
    covariance = type(old.covariance)(floor_matrices(old.covariance.matrices, floor))
    new: Any = Gaussians(old.means, covariance, old.shape)
    if isinstance(model.emission, Mixture):
        new = Mixture(model.emission.weights, new)
    return model.with_emission(new)
