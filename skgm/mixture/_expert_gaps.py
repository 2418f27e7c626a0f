"""Missing inputs of a mixture of experts, integrated out by fixed draws."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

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
_CHUNK_CELLS = 200_000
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

    def draws(self, rows: Array, width: int) -> Iterator[tuple[Array, Draws]]:
        """Yield indices of rows with gaps, and the draws that stand for those."""
        gaps, std = np.isnan(rows), np.sqrt(self.covariance.diagonal())
        counts, centres = gaps.sum(axis=1), with_ones(self.expected(rows))
        precision = np.linalg.inv(self.covariance / std / std[:, None])
        step = max(_CHUNK_CELLS // (_DRAWS * max(width - len(std), 1)), 1)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for chunk in np.split(alike, range(step, len(alike), step)):
                holes = np.nonzero(gaps[chunk])[1].reshape(len(chunk), 1, count)
                roots = np.linalg.cholesky(np.linalg.inv(precision[holes.mT, holes]))
                yield chunk, Draws(centres[chunk], holes[:, 0], roots * std[holes.mT])


@cache
def _points(size: int) -> Array:
    """Return normal points (size, n_draws): each axis's strata, in Sobol's order."""
    return ndtri(qmc.Sobol(size, scramble=False).random(_DRAWS) + 0.5 / _DRAWS).T.copy()


@dataclass(frozen=True, eq=False)
class Draws:
    """Stands for a table of inputs in which each row's draws follow one another.

    The experts only multiply their inputs by weights, as in `weights @ inputs.T`. That
    costs a term for each gap here, where the table would cost one for each input.

    Attributes
    ----------
    centres : ndarray of shape (n_rows, n_inputs)
    holes : ndarray of shape (n_rows, n_gaps)
    roots : ndarray of shape (n_rows, n_gaps, n_gaps)
        A draw adds these, times one of `_points`, to the centre at the holes.
    """

    centres: Array
    holes: Array
    roots: Array

    n_draws: ClassVar[int] = _DRAWS
    __array_ufunc__ = None  # So that NumPy leaves the product to `__rmatmul__`.

    def __len__(self) -> int:
        return len(self.centres) * _DRAWS

    @property
    def T(self) -> Self:
        return self

    def __rmatmul__(self, weights: Array) -> Array:
        size = self.holes.shape[1]
        slopes = np.einsum("knh,nhj->knj", weights[:, self.holes], self.roots)
        terms = np.dstack([slopes, weights @ self.centres.T]).reshape(-1, size + 1)
        points = np.vstack([_points(size), np.ones(_DRAWS)])
        return (terms @ points).reshape(len(weights), -1)

    def chosen(self, picks: Array) -> Array:
        """Return some draws (n_rows, n_picks, n_features) of each row, without ones."""
        rows = self.centres[:, None, :-1].repeat(picks.shape[1], axis=1)
        steps = _points(self.holes.shape[1]).T[picks] @ self.roots.mT
        holes = self.holes[:, None]
        np.put_along_axis(rows, holes, np.take_along_axis(rows, holes, 2) + steps, 2)
        return rows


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
        joint = model.experts.log_joint(draws, rest[:, 1:].repeat(_DRAWS, axis=0))
        logs = log_total(joint, 0).reshape(len(chunk), _DRAWS)
        totals = log_total(logs, 1)
        total += data.weights[chunk] @ (totals[:, 0] - np.log(_DRAWS))
        # Systematic resampling, along the first gap so that its spread is kept.
        order = _points(1)[0].argsort()
        masses = np.exp((logs - totals)[:, order]).cumsum(axis=1)
        marks = (np.arange(_KEPT) + 0.5) / _KEPT
        picks = order[np.column_stack([(masses < mark).sum(axis=1) for mark in marks])]
        kept = draws.chosen(picks).reshape(-1, size)
        rows.append(np.hstack([kept, rest.repeat(_KEPT, axis=0)]))
        weights.append(data.weights[chunk].repeat(_KEPT) / _KEPT)
    completed = Sequences.from_rows(np.vstack(rows))
    return replace(completed, weights=np.concatenate(weights)), float(total)
