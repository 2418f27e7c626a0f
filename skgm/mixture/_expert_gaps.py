"""Missing inputs of a mixture of experts, integrated out by fixed draws."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from .._data import Array, Sequences
from .._training import Constraints, Fit, collect, quiet
from .._training._softmax import log_total, with_ones
from ._expert_model import ExpertTraining
from ._gaussian_mixture import GaussianMixture

# The draws that stand for a row's gaps, and those of them that an M-step learns from.
_DRAWS, _KEPT = 128, 8
_CHUNK_CELLS = 1_000_000
# Choosing draws adds noise to the objective, so one small gain proves little.
_PATIENCE = 3


@dataclass(frozen=True, eq=False)
class Inputs:
    """A Gaussian over the inputs."""

    mean: Array
    covariance: Array

    def expected(self, rows: Array) -> Array:
        """Return the rows with each gap at its expectation."""
        return GaussianMixture.from_params(
            weights=[1], means=[self.mean], covariances=[self.covariance]
        ).impute(rows)

    def draws(self, rows: Array, width: int) -> Iterator[tuple[Array, Array]]:
        """Yield indices of rows with gaps, and their draws (n, n_draws, n_features)."""
        gaps, std = np.isnan(rows), np.sqrt(self.covariance.diagonal())
        counts, centres = gaps.sum(axis=1), self.expected(rows)
        precision = np.linalg.inv(self.covariance / std / std[:, None])
        step = max(_CHUNK_CELLS // (_DRAWS * (len(std) + width)), 1)
        for count in np.unique(counts[counts > 0]):
            # The midpoints of each coordinate's strata, in Sobol's order.
            points = qmc.Sobol(count, scramble=False).random(_DRAWS) + 0.5 / _DRAWS
            alike = np.flatnonzero(counts == count)
            for chunk in np.split(alike, range(step, len(alike), step)):
                holes = np.nonzero(gaps[chunk])[1].reshape(len(chunk), 1, count)
                roots = np.linalg.cholesky(np.linalg.inv(precision[holes.mT, holes]))
                draws = centres[chunk, None].repeat(_DRAWS, axis=1)
                values = np.take_along_axis(draws, holes, 2)
                values += ndtri(points) @ roots.mT * std[holes]
                np.put_along_axis(draws, holes, values, 2)
                yield chunk, draws


def fit_inputs(rows: Array, weights: Array) -> Inputs:
    with quiet(UserWarning):
        model = GaussianMixture(variance_floor=1e-6, random_state=0)
        model.fit(rows, sample_weight=weights)
    return Inputs(model.means_[0], model.covariances_[0])


def refine(
    model: ExpertTraining,
    data: Sequences,
    inputs: Inputs,
    constraints: Constraints,
    max_iter: int,
    tol: float,
) -> Fit[ExpertTraining]:
    """Go on by Monte Carlo EM, on rows of [x, 1, targets] that have gaps in x."""
    history: list[float] = []
    converged = False
    while len(history) < max_iter and not converged:
        completed, log_likelihood = _completed(model, data, inputs)
        history.append(log_likelihood - model.penalty())
        if history[-1] >= max(history):
            best = model
        if tol > 0 and len(history) > _PATIENCE:
            gain = max(history[-_PATIENCE:]) - max(history[:-_PATIENCE])
            converged = gain < tol * data.total_weight
        model = replace(model, data=completed)
        model = model.update(collect(model, completed), constraints)
    return Fit(best if converged else model, history, converged, None)


def _completed(
    model: ExpertTraining, data: Sequences, inputs: Inputs
) -> tuple[Sequences, float]:
    """Return the data with gaps drawn from their posterior, and the log likelihood."""
    size, table = len(inputs.mean), data.frames
    whole: Any = ~np.isnan(table).any(axis=1)
    rows, weights, total = [table[whole]], [data.weights[whole]], 0.0
    if whole.any():
        total = replace(model, data=data.take(whole)).objective() + model.penalty()
    for chunk, draws in inputs.draws(table[:, :size], model.width):
        rest = table[chunk, size:]
        joint = model.experts.log_joint(
            with_ones(draws.reshape(-1, size)), rest[:, 1:].repeat(_DRAWS, axis=0)
        )
        logs = log_total(joint, 0).reshape(len(chunk), _DRAWS)
        totals = log_total(logs, 1)
        total += data.weights[chunk] @ (totals[:, 0] - np.log(_DRAWS))
        # Systematic resampling, along the first gap so that its spread is kept.
        order = draws[np.arange(len(chunk)), :, np.isnan(table[chunk]).argmax(1)]
        order = order.argsort(axis=1, kind="stable")
        masses = np.exp(np.take_along_axis(logs - totals, order, 1)).cumsum(axis=1)
        marks = (np.arange(_KEPT) + 0.5) / _KEPT
        picks = np.take_along_axis(order, (masses[..., None] < marks).sum(axis=1), 1)
        kept = np.take_along_axis(draws, picks[..., None], 1).reshape(-1, size)
        rows.append(np.hstack([kept, rest.repeat(_KEPT, axis=0)]))
        weights.append(data.weights[chunk].repeat(_KEPT) / _KEPT)
    completed = Sequences.from_rows(np.vstack(rows))
    return replace(completed, weights=np.concatenate(weights)), float(total)
