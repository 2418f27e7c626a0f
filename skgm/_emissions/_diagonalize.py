"""One transform that makes several covariance matrices as diagonal as it can.

Updating a row at a time costs n_features**4 a sweep. Here all rows move at once, by a
Newton step whose Hessian couples only the entries (i, j) and (j, i). A trial then costs
one product with each matrix, and is kept only if it raises the likelihood.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data import Array

# Rotations that no matrix tells apart have no curvature of their own.
_DAMPING = 1.02
_HALVINGS = 12
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Diagonalization:
    """Gaussians that are diagonal after `transform`, set against sample `matrices`.

    `proportions` weigh the matrices, and sum to 1. The variances are `fixed`, or else
    the likeliest that are no less than diag(`floor`) has along the same rows.
    """

    transform: Array
    matrices: Array
    proportions: Array
    floor: Array
    fixed: Array | None = None

    @cached_property
    def _products(self) -> Array:
        stacked = self.matrices.reshape(-1, len(self.transform))
        return (stacked @ self.transform.T).reshape(self.matrices.shape)

    @cached_property
    def _spreads(self) -> Array:
        return np.maximum(np.einsum("gji,ij->gi", self._products, self.transform), 0)

    @cached_property
    def row_floors(self) -> Array:
        return ((self.transform * np.sqrt(self.floor)) ** 2).sum(axis=1)

    @cached_property
    def variances(self) -> Array:
        if self.fixed is not None:
            return self.fixed
        return np.maximum(self._spreads, self.row_floors)

    @cached_property
    def losses(self) -> Array:
        """Twice each matrix's negative log likelihood a frame, less a constant."""
        terms = np.log(self.variances / self.floor) + self._spreads / self.variances
        return terms.sum(axis=1) - 2 * log_determinant(self.transform, self.floor)

    @property
    def loss(self) -> float:
        return float(self.proportions @ self.losses)

    def correlations(self) -> Array:
        """Return what the diagonals leave out of each matrix."""
        scales = self.variances**-0.5
        scaled = self.transform @ self._products * scales[:, None] * scales[..., None]
        return scaled * (1 - np.eye(len(self.transform)))

    def moved(self, transform: Array) -> Diagonalization:
        return Diagonalization(
            transform, self.matrices, self.proportions, self.floor, self.fixed
        )

    def improved(self, max_steps: int, tol: float = 0.0) -> Diagonalization:
        """Take steps until one gains less than `tol` in log likelihood a frame."""
        best = self.whitened()
        for _ in range(max_steps):
            before, best = best, best.stepped()
            if before.loss - best.loss < 2 * tol or best is before:
                break
        return best

    def whitened(self) -> Diagonalization:
        """Decorrelate the pooled matrix: a jump that Newton steps would crawl."""
        if self.fixed is not None:
            return self
        rows = self.transform / np.sqrt(self.proportions @ self.variances)[:, None]
        pooled = np.tensordot(self.proportions, self.matrices, 1) + np.diag(self.floor)
        values, vectors = np.linalg.eigh(rows @ pooled @ rows.T)
        if values[-1] <= 0:  # Rounding has swallowed the matrices.
            return self
        values = np.maximum(values, _ROUNDING * values[-1])
        white = self.moved((vectors / np.sqrt(values)) @ vectors.T @ rows)
        return white if white.loss < self.loss - 1e-9 else self

    def stepped(self) -> Diagonalization:
        """Take one Newton step, or stay if none gains."""
        for trial in self._trials():
            # Fixed variances cannot rise to the floor, so rows must stay under it.
            allowed = np.maximum(trial.variances.min(axis=0), self.row_floors)
            if trial.loss < self.loss + _ROUNDING and all(trial.row_floors <= allowed):
                return trial
        return self

    def _trials(self) -> Iterator[Diagonalization]:
        """Yield ever shorter steps along the Newton direction."""
        transform, size = self.transform, len(self.transform)
        weights = self.proportions[:, None] / self.variances
        pull = np.einsum("gi,gji->ij", weights, self._products)
        if self.fixed is None:
            # A floored variance moves with its row.
            slack = (weights * (1 - self._spreads / self.variances)).sum(axis=0)
            pull += slack[:, None] * transform * self.floor
        # In each row's own units, since squared ratios of units may overflow.
        squares = self.proportions @ self.variances
        units = np.sqrt(squares)[:, None]
        rows = transform / units
        gradient = np.clip((pull * units) @ rows.T - np.eye(size), -1e100, 1e100)
        spreads = np.maximum(self._spreads, self.row_floors)
        curvature = np.minimum((weights * squares).T @ (spreads / squares), 1e150)
        curvature *= _DAMPING / np.sqrt(np.minimum(curvature * curvature.T, 1))
        direction = gradient.T - curvature.T * gradient
        direction /= curvature * curvature.T - 1
        if -np.vdot(gradient, direction) > 1e-20:
            change = units * (direction @ rows)
            for halving in range(_HALVINGS):
                yield self.moved(transform + change / 2**halving)


def log_determinant(transforms: Array, variances: Array) -> Array:
    """Return log |det|, computed in the units in which `variances` are 1."""
    units = np.sqrt(variances)
    return np.linalg.slogdet(transforms * units / units[:, None])[1]
