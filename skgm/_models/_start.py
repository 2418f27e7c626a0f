"""From labels of frames to starting values, for any emission."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from sklearn import config_context
from sklearn.cluster import KMeans

from .._data import Array, Sequences
from .._emissions import Emission, Gaussians, flat_gaussians
from .._training import (
    Constraints,
    Statistics,
    hash_direction,
    merge_statistics,
    parallel_map,
    run_em,
    single_threaded_openmp,
    sum_statistics,
)
from ._model import Model

E = TypeVar("E", bound=Emission)
M = TypeVar("M", bound=Model)

_STEPS_BETWEEN_SPLITS = 4
_KMEANS_TRIALS = 8


def fit_to_labels(
    flat: E,
    n_states: int,
    data: Sequences,
    constraints: Constraints,
    cuts: Array | None = None,
) -> tuple[E, Array]:
    """Take one M-step from a label for each frame. Return each label's count too.

    The labels are the parts that `cuts`, fractions of a length, make of each sequence;
    or else the data's `states`; or else the states that score each frame highest.
    """

    def accumulate(window: Sequences) -> Statistics:
        labels = window.states
        if labels is None:
            labels = flat.score(window)[0].argmax(axis=0)
        weights = (labels == np.arange(n_states)[:, None]) * window.frame_weights
        return flat.tally(window, weights) | {"labelled": weights.sum(axis=1)[None]}

    def of_part(part: Sequences) -> Statistics:
        windows = part.windows(width) if cuts is None else _cut(part, cuts, width)
        return parallel_map(accumulate, windows, sum_statistics)

    width = flat.width + n_states
    statistics = data.parts.reduce(of_part, merge_statistics)
    return flat.start(statistics, constraints), statistics["labelled"][0]


def even_cuts(n_parts: int, rng: np.random.Generator | None = None) -> Array:
    """Return the fractions that cut a length into equal parts, or nearly if `rng`."""
    parts = np.ones(n_parts) if rng is None else rng.gamma(4.0, size=n_parts)
    return np.cumsum(parts)[:-1] / parts.sum()


def _cut(data: Sequences, cuts: Array, width: int) -> Iterable[Sequences]:
    for block in data.blocks(width):
        # A short sequence can visit only the first states.
        lengths, start = np.maximum(block.lengths, len(cuts) + 1), 0
        for window in block.windows(width):
            times = start + window.times + 0.5
            start += window.n_frames
            fractions = times / np.repeat(lengths, window.lengths)
            yield replace(window, states=np.searchsorted(cuts, fractions))


def kmeans(
    points: Array,
    weights: Array,
    n_clusters: int,
    n_trials: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return centres and labels. With too few distinct points, centres repeat."""
    seed = int(rng.integers(2**31))
    # Noise in the last bits must not choose between clusterings that tie.
    points = points.round(12)
    keys = (points * hash_direction(points.shape[1])).sum(axis=1).round(12)
    _, distinct, labels = np.unique(keys, return_index=True, return_inverse=True)
    if len(distinct) <= n_clusters:
        return points[np.resize(distinct, n_clusters)], labels
    if n_clusters == 1:
        return np.average(points, 0, weights)[None], np.zeros_like(labels)
    # More clusters cost more, and gain less, from each further trial.
    n_trials = int(np.clip(64 // n_clusters, 1, n_trials))
    model = KMeans(n_clusters, n_init=n_trials, max_iter=30, random_state=seed)
    unchecked = config_context(assume_finite=True, skip_parameter_validation=True)
    with single_threaded_openmp(), unchecked:
        model.fit(points, sample_weight=weights)
    return model.cluster_centers_, model.labels_


def around_random_points(points: Array, size: int, rng: np.random.Generator) -> Array:
    """Label each point by the nearest of `size` distinct ones, drawn at random."""
    points = points.round(9)
    distinct = np.unique(points @ hash_direction(points.shape[1]), return_index=True)[1]
    centres = points[np.resize(rng.permutation(distinct), size)]
    return (points @ centres.T - (centres**2).sum(axis=1) / 2).round(9).argmax(axis=1)


def gaussians_by_clustering(
    data: Sequences,
    n_clusters: int,
    method: str,
    thorough: bool,
    covariance_type: Any,
    constraints: Constraints,
    rng: np.random.Generator,
) -> tuple[Gaussians, Array]:
    """Return Gaussians around "kmeans" or "random" centres, and their counts."""
    summary = constraints.summary
    assert summary is not None
    points, weights = summary.standardized, summary.sample_weights
    if method == "random" and len(points) > n_clusters:
        centres = rng.choice(points, n_clusters, replace=False)
    else:
        n_trials = _KMEANS_TRIALS if thorough else 1
        centres = kmeans(points, weights, n_clusters, n_trials, rng)[0]
    means = summary.mean + centres * summary.std * summary.varies
    return gaussians_around(data, means, covariance_type, constraints)


def gaussians_by_labels(
    data: Sequences,
    labels: Array,
    n_labels: int,
    covariance_type: Any,
    constraints: Constraints,
) -> tuple[Gaussians, Array]:
    """Return a Gaussian for each label of local frames, and their counts."""
    flat = flat_gaussians((n_labels,), covariance_type, constraints)
    return fit_to_labels(flat, n_labels, replace(data, states=labels), constraints)


def gaussians_around(
    data: Sequences, means: Array, covariance_type: Any, constraints: Constraints
) -> tuple[Gaussians, Array]:
    """Return Gaussians of the frames nearest to each mean, and their counts."""
    spread = flat_gaussians((len(means),), covariance_type, constraints).covariance
    blind = data if data.states is None else replace(data, states=None)
    return fit_to_labels(Gaussians(means, spread), len(means), blind, constraints)


def mix_up(model: M, n_mix: Any, data: Sequences, constraints: Constraints) -> M:
    """Double each state's Gaussians until there are `n_mix`, training in between.

    `n_mix` is a number, or one for each stream by its name.
    """
    most = max(n_mix.values(), default=1) if isinstance(n_mix, Mapping) else n_mix
    size = getattr(model.emission, "weights", np.ones((1, 1))).shape[1]
    while size < most:
        fit = run_em(model, data, constraints, max_iter=_STEPS_BETWEEN_SPLITS, tol=0)
        assert fit.statistics is not None
        emission = fit.model.emission.doubled(n_mix, fit.statistics, constraints)
        model, size = fit.model.with_emission(emission), 2 * size
    return model
