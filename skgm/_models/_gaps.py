"""A higher floor for full covariances that few complete frames support."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Sequences
from .._emissions import Full, Gaussians, Mixture
from .._emissions._covariance import floor_matrices
from .._training import Constraints, collect

# The floor is this many frames' part of the variances, but at most the second number.
_FRAMES, _HIGHEST = 2.0, 0.1


def floor_for_gaps(
    model: Any, data: Sequences, constraints: Constraints
) -> tuple[Any, Constraints]:
    """Return the start and the constraints under which to train on data with NaN.

    A plane passes through any d complete frames of d features. A Gaussian that flattens
    onto it gives those frames unbounded density, and the frames with gaps cannot
    object. So there is no maximum, however many of those there are. The floor rules
    that out, and leaves alone an optimum that lies above it.
    """
    emission, summary = getattr(model, "emission", None), constraints.summary
    gaussians = emission.components if type(emission) is Mixture else emission
    if (
        summary is None
        or type(gaussians) is not Gaussians
        or not isinstance(gaussians.covariance, Full)
        or "covariances" in constraints.frozen
        or gaussians.means.shape[1] != len(constraints.floor)
    ):
        return model, constraints
    covariance, size = gaussians.covariance, summary.varies.sum()
    counts = collect(model, data)["counts"][0] / constraints.one_frame
    counts = counts.reshape(len(covariance.matrices), -1).sum(axis=1)
    is_whole = ~np.isnan(summary.sample[:, summary.varies]).any(axis=1)
    n_whole = counts * np.average(is_whole, weights=summary.sample_weights)
    # The others would be singular with no gaps too, and get the usual warning.
    sound = counts > size + 1
    if not (n_whole[sound] < 2 * size).any() or is_whole.all():
        return model, constraints
    part = min(_FRAMES / counts[sound].mean(), _HIGHEST)
    least = part * covariance.variances[sound].min(axis=0)
    floor = np.maximum(constraints.floor, least)
    lifted = type(covariance)(floor_matrices(covariance.matrices, floor))
    start: Any = Gaussians(gaussians.means, lifted, gaussians.shape)
    if isinstance(emission, Mixture):
        start = Mixture(emission.weights, start)
    return model.with_emission(start), replace(constraints, floor=floor)
