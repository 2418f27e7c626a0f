"""EM for Gaussian factors in which only the missing entries are hidden.

Each M-step is a whole fit to the expected covariance. So the rate depends on how much
is missing, and not on how weakly the data fix the factors, which makes EM over those
crawl.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._data import Array, Sequences
from .._emissions import Full, Gaussians
from .._models import IndependentModel
from .._training import Constraints, Statistics
from ._model import FactorModel
from ._solvers import exact_tol, fit_scaled_rows, summary_of

# Past these, the covariance of a row's gaps costs more than the steps that it saves.
_MOST_FEATURES, _MOST_GAPS = 128, 8


def with_few_gaps(
    start: FactorModel, data: Sequences, constraints: Constraints
) -> FactorModel:
    """Return the same model, in the form whose EM suits these data."""
    summary = summary_of(constraints)
    if not data.has_missing or constraints.frozen or not summary.varies.all():
        return start
    n_gaps = np.average(np.isnan(summary.sample).sum(1), weights=summary.sample_weights)
    if data.n_features > _MOST_FEATURES or n_gaps > _MOST_GAPS:
        return start
    return FilledModel(start.mean, start.components, start.noise, start.spherical)


@dataclass(frozen=True, eq=False)
class FilledModel(FactorModel):
    """A factor model that trains as one Gaussian, with a constrained covariance."""

    @cached_property
    def _gaussian(self) -> IndependentModel:
        matrix = self.components.T @ self.components + np.diag(self.noise)
        return IndependentModel(Gaussians(self.mean[None], Full(matrix[None])))

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        return self._gaussian.statistics(block, pooled)

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        count = statistics["counts"][0, 0]
        step = statistics["first"][0, 0] / count
        matrix = statistics["second"][0, 0] / count - np.outer(step, step)
        components, noise = (
            self._principal(matrix, constraints.floor)
            if self.spherical
            else self._factors(matrix, constraints.floor, exact_tol(count))
        )
        # Factors that keep their signs and order leave a path to extrapolate.
        left, _, right = np.linalg.svd(self.components / noise @ components.T)
        components = left @ right @ components
        return replace(self, mean=self.mean + step, components=components, noise=noise)

    def _principal(self, matrix: Array, floor: Array) -> tuple[Array, Array]:
        rank, (values, vectors) = len(self.components), np.linalg.eigh(matrix)
        values, axes = values[::-1], vectors.T[::-1][:rank]
        noise = values[rank:].mean() if rank < len(values) else values[-1] / 2
        noises = np.maximum(noise, floor)
        return np.sqrt(np.maximum(values[:rank] - noises[0], 0))[:, None] * axes, noises

    def _factors(self, matrix: Array, floor: Array, tol: float) -> tuple[Array, Array]:
        std = np.sqrt(matrix.diagonal())
        values, vectors = np.linalg.eigh(matrix / std / std[:, None])
        rows = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
        found = fit_scaled_rows(
            rows, std, len(self.components), floor, 200, tol, self.noise
        )
        return found[:2]
