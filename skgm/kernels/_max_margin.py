"""Maximum-margin training of the class models, alternating with the SVM.

The SVM's objective is a minimum over its weights, so its gradient by the parameters is
that of the support vectors' margins with the weights held. The metric stays as it was.
"""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._base import Engine
from .._data import Array, Sequences
from .._emissions import Gaussians, Mixture
from .._training import ParameterMap, parallel_map, threads
from ._boundaries import Joint, Pairwise, Problem, Trained, before_metric
from ._derivative_maps import gaussians_of, map_of_kinds
from ._scores import Scores
from ._stages import Stages

# The first move of the parameter that moves most, in its own standard deviations.
_FIRST_STEP = 0.2
_MAX_HALVINGS = 6
# The signed square root has no slope at 0, so it is rounded off within this.
_ROUNDING = 1e-4
_TILT = 1e-5
# Each parameter that is not a Gaussian's mean costs a pass over the support vectors.
_MAX_PASSES = 2000


class Slope(NamedTuple):
    """By one model's coordinates: the gradient, and the steepest move in their units.

    `length` is the most standard deviations by which that moves anything.
    """

    gradient: Array
    move: Array
    length: float


def maps_of(space: Any) -> list[ParameterMap]:
    """Return each class model's coordinates: what `wrt` names, and is not frozen."""
    stages = Stages(space)
    kinds = stages.scores().kinds
    maps = [map_of_kinds(estimator, kinds) for estimator in stages.estimators()]
    if not any(len(own.vector) for own in maps):
        raise ValueError(
            f"criterion='max-margin' moves the parameters in wrt, {kinds}, but none of "
            "them is free."
        )
    return maps


@threads()
def maximise_margin(
    space: Any,
    boundaries: Joint | Pairwise,
    X: Any,
    rows: Array,
    problem: Problem,
    used: Array,
    n_steps: int,
) -> tuple[Trained, list[float]]:
    """Move the models. Return the last SVMs, and the objective at each step."""
    stages = Stages(space)
    data, estimators = stages.pack(X).take(used), stages.estimators()
    best = boundaries.train(rows, problem)
    history, step = [best.solution.objective], _FIRST_STEP
    for _ in range(n_steps):
        maps = maps_of(space)
        slopes = margin_slopes(space, maps, boundaries, data, best)
        if not (longest := max((slope.length for slope in slopes), default=0)):
            break
        for _ in range(_MAX_HALVINGS):
            for estimator, own, slope in zip(estimators, maps, slopes):
                vector = own.vector + step / longest * slope.move
                Engine(estimator).set_arrays(own.model(vector).arrays())
            moved = stages.map(data, lambda vectors: vectors)
            trial = boundaries.train(moved, problem, best.units)
            if trial.solution.objective < history[-1]:
                break
            step /= 2
        else:
            for estimator, own in zip(estimators, maps):
                Engine(estimator).set_arrays(own.origin.arrays())
            break
        best, step = trial, 1.5 * step
        history.append(best.solution.objective)
    return best, history


def margin_slopes(
    space: Any,
    maps: list[ParameterMap],
    boundaries: Joint | Pairwise,
    data: Sequences,
    trained: Trained,
) -> list[Slope]:
    """Differentiate the SVM's objective by each model, if it has support vectors."""
    stages = Stages(space)
    support, scores = abs(trained.solution.duals).max(axis=0) > 1e-9, stages.scores()
    if not support.any():
        return []
    data = data.take(support)
    data = replace(data, weights=np.ones(len(data)))
    weights = boundaries.weights(trained.solution.coef)
    slopes = -trained.solution.duals[:, support].T @ weights
    slopes = _through_metric(space, scores.compute(data), slopes)
    parts, found = np.split(slopes, scores.layout(data)[0], axis=1)[1:], []
    for k, (estimator, own) in enumerate(zip(stages.estimators(), maps)):
        mine = np.column_stack([slopes[:, k], parts[k]])
        plain = scores.kinds == ["means"] and gaussians_of(own.origin)
        if plain and space.order == 1 and len(own.vector) == plain.means.size:
            found.append(_by_tilting(own.origin, data, mine, scores.natural))
        else:
            found.append(_by_differences(space, copy(estimator), own, data, mine))
    return found


def _by_differences(
    space: Any, estimator: Any, own: ParameterMap, data: Sequences, slopes: Array
) -> Slope:
    """Move each coordinate in turn. `slopes` are by the estimator's `Scores`."""
    if len(own.vector) > _MAX_PASSES:
        raise ValueError(
            f"criterion='max-margin' would move {len(own.vector)} parameters of a "
            f"{type(estimator).__name__}, over the limit of {_MAX_PASSES} for any but "
            "the means of Gaussians and their mixtures."
        )

    def height(vector: Array) -> float:
        Engine(estimator).set_arrays(own.model(vector).arrays())
        natural = space.metric != "identity"
        scores = Scores([estimator], space.wrt, natural, space.order, space.entries)
        return float(np.vdot(slopes, scores.compute(data)))

    information = (own.scores(own.vector, data)[1] ** 2).sum(axis=0) / data.n_frames
    units = np.where(information > 0, np.maximum(information, 1e-200) ** -0.5, 0.0)
    # The log or the logit of something rare must not move far.
    units = np.where(own.bounded, units.clip(0, 3), units)
    gradient, origin = np.zeros(len(units)), height(own.vector)
    for k in np.flatnonzero(units):
        vector = own.vector.copy()
        vector[k] += _TILT * units[k]
        gradient[k] = (height(vector) - origin) / (_TILT * units[k])
    return Slope(gradient, -gradient * units**2, abs(gradient * units).max(initial=0))


def _through_metric(space: Any, scores: Array, slopes: Array) -> Array:
    """Turn slopes by the SVM's vectors into slopes by the scores."""
    stages = Stages(space)
    n_classes = len(stages.estimators())
    best = scores[:, :n_classes].argmax(axis=1)
    roots = stages.apply_metric(scores)
    if space.normalize:
        gaps = roots - space.mean_
        lengths = np.linalg.norm(gaps, axis=1, keepdims=True) + 1e-300
        gaps /= lengths
        slopes = (slopes - (slopes * gaps).sum(axis=1, keepdims=True) * gaps) / lengths
    if space.signed_sqrt:
        slopes = slopes / (2 * np.sqrt(roots**2 + _ROUNDING))
    slopes = before_metric(space, slopes)
    if space.metric != "identity":
        slopes[np.arange(len(best)), best] = 0
        slopes[np.arange(len(best)), best] = -slopes[:, :n_classes].sum(axis=1)
    return slopes


class _Tilted(Gaussians):
    """Adds tilt @ (x - mean) to the log densities, with one tilt a sequence."""

    def __init__(self, plain: Gaussians, tilts: Array) -> None:
        super().__init__(plain.means, plain.covariance, plain.shape)
        self.tilts, self.scorer = tilts, plain.scorer

    def score(self, block: Sequences) -> tuple[Array, None]:
        table = super().score(block)[0]
        for tilt, start, stop in zip(self.tilts, block.offsets, block.offsets[1:]):
            seen = ~np.isnan(block.frames[start:stop])
            gaps = np.where(seen, block.frames[start:stop] - self.means[0], 0)
            centred = tilt * (self.means - self.means[0])
            table[:, start:stop] += tilt @ gaps.T - centred @ seen.T
        return table, None


def _by_tilting(model: Any, data: Sequences, slopes: Array, natural: bool) -> Slope:
    """Sum each sequence's gradient and Hessian-vector product, in two E-steps.

    A score is linear in the posteriors' sum of x - mean. It is thus the slope of the
    log likelihood as the Gaussians are tilted, and the two derivatives commute.
    """
    plain: Any = gaussians_of(model)
    by_likelihood, by_scores = np.hsplit(slopes / data.lengths[:, None], [1])
    covariance, (n_gaussians, n_features) = plain.covariance, plain.means.shape
    basis = np.repeat(np.eye(n_features)[:, None], n_gaussians, axis=1)
    maps = covariance.mean_gradient(basis, natural).swapaxes(0, 1)
    slopes = by_scores.reshape(len(data), n_gaussians, n_features)
    tilts = (slopes.swapaxes(0, 1) @ maps.mT).swapaxes(0, 1)
    sizes = (abs(tilts) * np.sqrt(covariance.variances)).max(axis=(1, 2), keepdims=True)
    steps = _TILT / np.where(sizes > 1e-100, sizes, 1)

    def sum_block(item: tuple[Sequences, int]) -> Array:
        block, own = item[0], slice(item[1], item[1] + len(item[0]))
        total = np.zeros(plain.means.shape)
        for step in (steps[own], -steps[own]):
            emission: Any = _Tilted(plain, step * tilts[own])
            if isinstance(model.emission, Mixture):
                emission = Mixture(model.emission.weights, emission)
            statistics = model.with_emission(emission).statistics(block, pooled=False)
            gradients = covariance.mean_gradient(statistics["first"], False)
            terms = gradients * (by_likelihood[own, None] + 1 / step)
            total += (terms - statistics["counts"][..., None] * tilts[own]).sum(0) / 2
        return total

    cells = plain.means.size * (1 if covariance.moments == "diag" else n_features)
    blocks = list(data.blocks(model.width, max(1_000_000 // cells, 1)))
    starts = np.cumsum([0, *map(len, blocks)])
    gradient = np.sum(parallel_map(sum_block, list(zip(blocks, starts))), axis=0)
    move = -(covariance.dense() @ gradient[..., None])[..., 0]
    length = np.sqrt(-(move * gradient).sum(axis=1).min())
    return Slope(gradient.ravel(), move.ravel(), length)
