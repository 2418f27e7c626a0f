"""The search behind init="auto": cluster several views of the frames, and race them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._data import Array, Sequences
from .._emissions import GAUSSIAN_REMAINDER, Gaussians, best_cuts
from .._training import Fit, Rules, Summary, pilot_data, run_em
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
    rules: Rules,
    rng: np.random.Generator,
) -> M:
    """Return the model that is likeliest after a little training on part of the data.

    `build` takes Gaussians, their counts, and whether their clusters persist in time.
    """
    summary = rules.summary
    assert summary is not None
    if data.n_frames == len(data):
        rows = Sequences.from_rows(summary.sample, data.has_missing)
        pilot = replace(rows, weights=summary.sample_weights)
    else:
        pilot = pilot_data(data, summary, max(8000, 50 * n_clusters))
    pilot = without_strays(pilot)
    rules = replace(rules, floor=race_floor(rules))

    def train(points: Array, persists: bool) -> Fit[M]:
        labels = kmeans(points, pilot.frame_weights, n_clusters, 3, rng)[1]
        start = gaussians_by_labels(pilot, labels, n_clusters, covariance_type, rules)
        return run_em(
            build(*start, persists), pilot, rules, max_iter=RACE_STEPS, tol=1e-4
        )

    return likeliest((train(*view) for view in views_of(pilot, summary)), pilot).model


def race_floor(rules: Rules) -> Array:
    """Return the smallest variances for a race between starts."""
    assert rules.summary is not None
    return np.maximum(rules.floor, _RACE_FLOOR * rules.summary.scale**2)


def likeliest(fits: Iterable[Fit[M]], pilot: Sequences) -> Fit[M]:
    """Return the winner of a race. A later fit must lead clearly."""
    best, *others = fits
    for fit in others:
        if max(fit.history) > max(best.history) + _CLEAR_LEAD * pilot.total_weight:
            best = fit
    return best


def views_of(pilot: Sequences, summary: Summary) -> Iterator[tuple[Array, bool]]:
    """Yield features to cluster, and whether they are averaged over time."""
    points = np.nan_to_num((pilot.frames - summary.mean) / summary.std) * summary.varies
    yield points, False
    # Long tails would take clusters for themselves.
    tame = standardize(np.clip(points, *np.quantile(points, [0.02, 0.98], axis=0)))
    # Features that fall into groups outweigh those that are mere noise.
    remainders = np.maximum(best_cuts(tame, pilot.frame_weights)[0], 0.1)
    yield tame * (GAUSSIAN_REMAINDER / remainders) ** 2, False
    spread = np.sqrt(np.linalg.norm(tame, axis=1, keepdims=True))
    if pilot.n_frames == len(pilot):
        yield spread, False
        return
    for view in (tame, spread):
        yield uniform_filter1d(view, SMOOTHED_FRAMES, axis=0), True


def standardize(points: Array) -> Array:
    std = points.std(axis=0)
    return (points - points.mean(axis=0)) / np.where(std > 1e-12, std, np.inf)


def without_strays(pilot: Sequences) -> Sequences:
    """Pull in a lone outlier or two, which would be given a Gaussian of their own."""
    ordered = np.sort(pilot.frames, axis=0)
    n_seen = np.count_nonzero(~np.isnan(ordered), axis=0)
    low, high = np.take_along_axis(
        ordered, np.clip([np.full_like(n_seen, 2), n_seen - 3], 0, len(ordered) - 1), 0
    )
    margin = np.where((n_seen >= 50) & (high > low), (high - low) / 2, np.inf)
    bounds = np.nan_to_num(low) - margin, np.nan_to_num(high) + margin
    return replace(pilot, values=np.clip(pilot.frames, *bounds))
