"""The search behind init="auto": cluster several views of the frames, and race them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._data import Array, Sequences
from .._emissions import GAUSSIAN_REMAINDER, Gaussians, best_cuts
from .._training import Constraints, Fit, Summary, run_em, subsample
from ._model import Model
from ._start import gaussians_by_labels, kmeans

M = TypeVar("M", bound=Model)

RACE_STEPS = 20
SMOOTHED_FRAMES = 9
# In nats a frame. A smaller lead is rounding, or the same optimum a step sooner.
_CLEAR_LEAD = 1e-3
# A share of each variance. A spike on a few equal values must not win the race.
_RACE_FLOOR = 1e-3


def search_start(
    data: Sequences,
    n_clusters: int,
    build: Callable[[Gaussians, Array, bool], M],
    covariance_type: Any,
    constraints: Constraints,
    rng: np.random.Generator,
) -> M:
    """Return the model that is likeliest after a little training on part of the data.

    `build` takes Gaussians, their counts, and whether their clusters persist in time.
    """
    summary = constraints.summary
    assert summary is not None
    if data.n_frames == len(data):
        rows = Sequences.from_rows(summary.sample, data.has_missing)
        subset = replace(rows, weights=summary.sample_weights)
    else:
        subset = subsample(data, summary, max(8000, 50 * n_clusters))
    subset = without_strays(subset)
    constraints = replace(constraints, floor=race_floor(constraints))

    def train(points: Array, persists: bool) -> Fit[M]:
        labels = kmeans(points, subset.frame_weights, n_clusters, 3, rng)[1]
        start = gaussians_by_labels(
            subset, labels, n_clusters, covariance_type, constraints
        )
        return run_em(
            build(*start, persists), subset, constraints, max_iter=RACE_STEPS, tol=1e-4
        )

    return likeliest((train(*view) for view in views_of(subset, summary)), subset).model


def race_floor(constraints: Constraints) -> Array:
    """Return the smallest variances for a race between starts."""
    assert constraints.summary is not None
    return np.maximum(constraints.floor, _RACE_FLOOR * constraints.summary.scale**2)


def likeliest(fits: Iterable[Fit[M]], subset: Sequences) -> Fit[M]:
    """Return the winner of a race. A later fit must lead clearly."""
    best, *others = fits
    for fit in others:
        if max(fit.history) > max(best.history) + _CLEAR_LEAD * subset.total_weight:
            best = fit
    return best


def views_of(subset: Sequences, summary: Summary) -> Iterator[tuple[Array, bool]]:
    """Yield features to cluster, and whether they are averaged over time."""
    points = (
        np.nan_to_num((subset.frames - summary.mean) / summary.std) * summary.varies
    )
    yield points, False
    # Long tails would take clusters for themselves.
    tame = standardize(np.clip(points, *np.quantile(points, [0.02, 0.98], axis=0)))
    # Features that fall into groups outweigh those that are mere noise.
    remainders = np.maximum(best_cuts(tame, subset.frame_weights)[0], 0.1)
    yield tame * (GAUSSIAN_REMAINDER / remainders) ** 2, False
    spread = np.sqrt(np.linalg.norm(tame, axis=1, keepdims=True))
    if subset.n_frames == len(subset):
        yield spread, False
        return
    for view in (tame, spread):
        yield uniform_filter1d(view, SMOOTHED_FRAMES, axis=0), True


def standardize(points: Array) -> Array:
    std = points.std(axis=0)
    return (points - points.mean(axis=0)) / np.where(std > 1e-12, std, np.inf)


def without_strays(subset: Sequences) -> Sequences:
    """Pull in a lone outlier or two, which would be given a Gaussian of their own."""
    ordered = np.sort(subset.frames, axis=0)
    n_seen = np.count_nonzero(~np.isnan(ordered), axis=0)
    low, high = np.take_along_axis(
        ordered, np.clip([np.full_like(n_seen, 2), n_seen - 3], 0, len(ordered) - 1), 0
    )
    margin = np.where((n_seen >= 50) & (high > low), (high - low) / 2, np.inf)
    bounds = np.nan_to_num(low) - margin, np.nan_to_num(high) + margin
    return replace(subset, values=np.clip(subset.frames, *bounds))
