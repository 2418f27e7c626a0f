"""Maximum-margin training of the class models' means, alternating with the SVM.

The SVM's objective is a minimum over its weights, so its gradient by the means is that
of the support vectors' margins with the weights held. The metric stays as it was.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._emissions import Gaussians, Mixture
from .._emissions._segments import SegmentEmission
from .._models._dynamics import Dynamics
from .._models._regimes import Regimes
from .._training import parallel_map, threads
from ._boundaries import Joint, Pairwise, Problem, Trained, before_metric

# The first move of the Gaussian that moves most, in its own standard deviations.
_FIRST_STEP = 0.2
_MAX_HALVINGS = 6
# The signed square root has no slope at 0, so it is rounded off within this.
_ROUNDING = 1e-4
_TILT = 1e-5


def check_movable(space: Any) -> None:
    """Refuse the spaces whose objective cannot be differentiated here."""
    model = space.estimators_[0]
    if not hasattr(model, "means_") or "means" in model._frozen():
        raise ValueError(
            "criterion='max-margin' moves Gaussian means, but this "
            f"{type(model).__name__} has none that are free."
        )
    if space._scores().kinds != ["means"] or space.order != 1:
        raise ValueError("criterion='max-margin' needs wrt='means' and order=1.")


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
    """Move the means. Return the last SVMs, and the objective at each step."""
    data = space._pack(X).take(used)
    best = boundaries.train(rows, problem)
    history, step = [best.solution.objective], _FIRST_STEP
    for _ in range(n_steps):
        starts = [model.means_ for model in space.estimators_]
        moves = _descent(space, mean_gradients(space, boundaries, data, best))
        for _ in range(_MAX_HALVINGS):
            for model, start, move in zip(space.estimators_, starts, moves):
                model.means_ = start + step * move.reshape(start.shape)
            moved = space._map(X, lambda vectors: vectors)[used]
            trial = boundaries.train(moved, problem, best.units)
            if trial.solution.objective < history[-1]:
                break
            step /= 2
        else:
            for model, start in zip(space.estimators_, starts):
                model.means_ = start
            break
        best, step = trial, 1.5 * step
        history.append(best.solution.objective)
    return best, history


# Their frames depend on each other even when the states are known.
_UNFIT_BASES = {
    SegmentEmission: "SegmentModel",
    Dynamics: "LinearDynamicalSystem",
    Regimes: "SwitchingLDS",
}


def gaussians_of(model: Any) -> Gaussians:
    emission = model.emission
    for kind, name in _UNFIT_BASES.items():
        if isinstance(emission, kind):
            raise ValueError(
                f"A {name} cannot be the base of AugmentedDensity, or be trained by "
                "criterion='max-margin'."
            )
    return emission.components if isinstance(emission, Mixture) else emission


def _descent(space: Any, gradients: list[Array]) -> list[Array]:
    """Return the steepest moves in each Gaussian's own units; the longest is 1."""
    moves = [
        -(gaussians_of(model._model()).covariance.dense() @ gradient[..., None])[..., 0]
        for model, gradient in zip(space.estimators_, gradients)
    ]
    longest = np.sqrt(max(-(m * g).sum(1).min() for m, g in zip(moves, gradients)))
    return [move / (longest or 1.0) for move in moves]


def mean_gradients(
    space: Any, boundaries: Joint | Pairwise, data: Sequences, trained: Trained
) -> list[Array]:
    """Differentiate the SVM's objective by each model's (n_gaussians, n_features)."""
    support = abs(trained.solution.duals).max(axis=0) > 1e-9
    models = [estimator._model() for estimator in space.estimators_]
    if not support.any():
        return [np.zeros_like(gaussians_of(model).means) for model in models]
    data = data.take(support)
    data = replace(data, weights=np.ones(len(data)))
    weights = boundaries.weights(trained.solution.coef)
    slopes = -trained.solution.duals[:, support].T @ weights
    slopes = _through_metric(space, space._scores().compute(data), slopes)
    slopes /= data.lengths[:, None]
    parts = np.split(slopes, space._scores().layout(data)[0], axis=1)[1:]
    natural = space.metric != "identity"
    return [
        _through_model(model, data, slopes[:, k], parts[k], natural)
        for k, model in enumerate(models)
    ]


def _through_metric(space: Any, scores: Array, slopes: Array) -> Array:
    """Turn slopes by the SVM's vectors into slopes by the scores."""
    n_classes = len(space.classes_)
    best = scores[:, :n_classes].argmax(axis=1)
    roots = space._relative(scores).compress(space.support_, axis=1)
    space._apply_metric(roots, space.scale_)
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
        self.tilts, self._scorer = tilts, plain._scorer

    def score(self, block: Sequences) -> tuple[Array, None]:
        table = super().score(block)[0]
        for tilt, start, stop in zip(self.tilts, block.offsets, block.offsets[1:]):
            seen = ~np.isnan(block.frames[start:stop])
            gaps = np.where(seen, block.frames[start:stop] - self.means[0], 0)
            centred = tilt * (self.means - self.means[0])
            table[:, start:stop] += tilt @ gaps.T - centred @ seen.T
        return table, None


def _through_model(
    model: Any, data: Sequences, by_likelihood: Array, by_scores: Array, natural: bool
) -> Array:
    """Sum each sequence's gradient and Hessian-vector product, in two E-steps.

    A score is linear in the posteriors' sum of x - mean. It is thus the slope of the
    log likelihood as the Gaussians are tilted, and the two derivatives commute.
    """
    plain = gaussians_of(model)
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
            terms = gradients * (by_likelihood[own, None, None] + 1 / step)
            total += (terms - statistics["counts"][..., None] * tilts[own]).sum(0) / 2
        return total

    cells = plain.means.size * (1 if covariance.moments == "diag" else n_features)
    blocks = list(data.blocks(model.width, max(1_000_000 // cells, 1)))
    starts = np.cumsum([0, *map(len, blocks)])
    return np.sum(parallel_map(sum_block, list(zip(blocks, starts))), axis=0)
