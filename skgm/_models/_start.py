"""Starting values for Gaussians: label each frame, then estimate from the labels."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from sklearn.cluster import KMeans

from .._data import Array, Sequences
from .._emissions import Diagonal, Gaussians, Mixture, covariance_structure
from .._training import (
    Constraints,
    Statistics,
    Summary,
    hash_direction,
    merge_statistics,
    parallel_map,
    run_em,
    single_threaded_openmp,
    sum_statistics,
)
from ._model import Model

M = TypeVar("M", bound=Model)

STEPS_BETWEEN_SPLITS = 4
_KMEANS_TRIALS = 8


def gaussians_by_segments(
    data: Sequences, cuts: Array, covariance_type: Any, constraints: Constraints
) -> Gaussians:
    """Cut each sequence at the given fractions of its length, a Gaussian to a part."""
    summary, n_parts = _summary(constraints), len(cuts) + 1

    def pieces(part: Sequences) -> Iterable[tuple[Sequences, Array]]:
        return segmented_windows(part, cuts, width)

    width = n_parts + 2 * data.n_features
    means = np.tile(summary.mean, (n_parts, 1))
    return _estimate(
        means, data, pieces, lambda piece: piece, covariance_type, constraints
    )[0]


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
    summary = _summary(constraints)
    points, weights = summary.standardized, summary.sample_weights
    if method == "random" and len(points) > n_clusters:
        centres = rng.choice(points, n_clusters, replace=False)
    else:
        n_trials = _KMEANS_TRIALS if thorough else 1
        centres = kmeans(points, weights, n_clusters, n_trials, rng)[0]
    means = summary.mean + centres * summary.std * summary.varies
    return gaussians_around(data, means, covariance_type, constraints)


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
    # More clusters cost more, and gain less, from each further trial.
    n_trials = int(np.clip(64 // n_clusters, 1, n_trials))
    model = KMeans(n_clusters, n_init=n_trials, max_iter=30, random_state=seed)
    with single_threaded_openmp():
        model.fit(points, sample_weight=weights)
    return model.cluster_centers_, model.labels_


def gaussians_by_labels(
    data: Sequences,
    labels: Array,
    n_labels: int,
    covariance_type: Any,
    constraints: Constraints,
) -> tuple[Gaussians, Array]:
    """Return a Gaussian for each label of local frames, and their counts."""
    means = np.tile(_summary(constraints).mean, (n_labels, 1))
    width = n_labels + 2 * data.n_features

    def pieces(part: Sequences) -> Iterable[tuple[Sequences, Array]]:
        return _labelled_windows(part, labels, width)

    return _estimate(
        means, data, pieces, lambda piece: piece, covariance_type, constraints
    )


def gaussians_around(
    data: Sequences, means: Array, covariance_type: Any, constraints: Constraints
) -> tuple[Gaussians, Array]:
    """Return Gaussians of the frames nearest to each mean, and their counts."""
    ruler = Gaussians(
        means, Diagonal(np.tile(_summary(constraints).std ** 2, (len(means), 1)))
    )

    def label(window: Sequences) -> tuple[Sequences, Array]:
        return window, ruler.score(window)[0].argmax(axis=0)

    def pieces(part: Sequences) -> Iterable[Sequences]:
        return part.windows(ruler.width)

    return _estimate(means, data, pieces, label, covariance_type, constraints)


def mix_up(model: M, n_mix: int, data: Sequences, constraints: Constraints) -> M:
    """Double each state's Gaussians until there are `n_mix`, training in between."""
    while (
        isinstance(model.emission, Mixture) and model.emission.weights.shape[1] < n_mix
    ):
        fit = run_em(model, data, constraints, max_iter=STEPS_BETWEEN_SPLITS, tol=0)
        mixture = fit.model.emission
        assert isinstance(mixture, Mixture) and fit.statistics is not None
        size = min(2 * mixture.weights.shape[1], n_mix)
        model = fit.model.with_emission(
            mixture.grow(size, fit.statistics["counts"], constraints)
        )
    return model


def segmented_windows(
    data: Sequences, cuts: Array, width: int
) -> Iterable[tuple[Sequences, Array]]:
    """Label frames by the cuts, fractions of a sequence, that they lie between."""
    for block in data.blocks(width):
        # A short sequence can visit only the first states.
        lengths, start = np.maximum(block.lengths, len(cuts) + 1), 0
        for window in block.windows(width):
            times = start + window.times + 0.5
            start += window.n_frames
            shares = times / np.repeat(lengths, window.lengths)
            yield window, np.searchsorted(cuts, shares)


def _labelled_windows(
    data: Sequences, labels: Array, width: int
) -> Iterable[tuple[Sequences, Array]]:
    for window in data.windows(width):
        yield window, labels[: window.n_frames]
        labels = labels[window.n_frames :]


def _summary(constraints: Constraints) -> Summary:
    assert constraints.summary is not None
    return constraints.summary


def _estimate(
    means: Array,
    data: Sequences,
    pieces: Callable[[Sequences], Iterable[Any]],
    label: Callable[[Any], tuple[Sequences, Array]],
    covariance_type: Any,
    constraints: Constraints,
) -> tuple[Gaussians, Array]:
    structure, settings = covariance_structure(covariance_type)
    summary = _summary(constraints)
    variances = np.maximum(summary.std**2 * summary.varies, constraints.floor)
    flat = Gaussians(
        means, structure.from_variances(np.tile(variances, (len(means), 1)), settings)
    )

    def accumulate(piece: Any) -> Statistics:
        window, labels = label(piece)
        posteriors = np.zeros((len(means), window.n_frames))
        posteriors[labels, np.arange(window.n_frames)] = window.frame_weights
        return flat.statistics(window, posteriors, None, pooled=True)

    statistics = data.parts.reduce(
        lambda part: parallel_map(accumulate, pieces(part), sum_statistics),
        merge_statistics,
    )
    counts = statistics["counts"][0]
    fitted = flat.update(statistics, constraints)
    # A part with too few frames would start as a spike that EM could never leave.
    small = counts < fitted.covariance.frames_needed * constraints.one_frame
    if (small & (counts > 0)).any():
        own = np.broadcast_to(fitted.covariance.variances, means.shape)
        floor = np.maximum(
            constraints.floor, 0.1 * np.average(own, axis=0, weights=counts)
        )
        fitted = flat.update(statistics, replace(constraints, floor=floor))
    return fitted, counts
