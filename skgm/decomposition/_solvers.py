"""Maximum likelihood for Gaussian factors: direct when complete, else by EM."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cholesky, eigh
from scipy.optimize import Bounds, minimize
from scipy.sparse.linalg import ArpackError, eigsh

from .._data import Array, Sequences
from .._emissions import LOG_2PI
from .._training import Constraints, Fit, Summary, threads
from ._model import FactorModel

_EM_STEPS = 4
_SPARE_AXES = 10
_MAX_REFINEMENTS = 200


def scaled_rows(data: Sequences, mean: Array, units: Array | float) -> Array:
    """Return Z such that Z.T @ Z is the covariance, with gaps filled by the mean."""
    rows = np.subtract(data.values, mean, dtype=np.float64)
    if data.has_missing:
        np.nan_to_num(rows, copy=False)
    if np.any(units != 1):
        rows /= units
    roots = np.sqrt(data.weights / data.total_weight)
    rows *= roots[:, None] if np.ptp(roots) else roots[0]
    return rows


def principal_axes(rows: Array, rank: int | None = None) -> tuple[Array, Array]:
    """Return the leading eigenvalues of rows.T @ rows, and its eigenvectors as rows.

    Past `rank`, the vectors may be left out and the values averaged.
    """
    size = rows.shape[1]
    if len(rows) >= size:
        matrix = rows.T @ rows
        if rank is not None and 0 < 4 * rank < size:
            values, vectors = _leading(matrix, rank)
            rest = (matrix.trace() - values.sum()) / (size - rank)
            values = np.append(np.full(size - rank, rest), values)
        else:
            values, vectors = np.linalg.eigh(matrix)
        # Otherwise the product has rounded the small eigenvalues away.
        if values[0] > 1e-9 * values[-1]:
            return values[::-1], vectors.T[::-1]
        rows = np.asarray(np.linalg.qr(rows, mode="r"))
    _, values, axes = np.linalg.svd(rows, full_matrices=False)
    return values**2, axes


def _leading(matrix: Array, rank: int) -> tuple[Array, Array]:
    """Return the largest eigenvalues, in rising order, and their vectors as columns."""
    size = len(matrix)
    if size > max(300, 20 * rank):
        with suppress(ArpackError, np.linalg.LinAlgError):
            start = np.cos(np.arange(size))
            values, vectors = eigsh(matrix, rank, which="LA", v0=start, maxiter=20)
            # Lanczos can miss a repeated value. Then this is not positive definite.
            rest = vectors * values @ vectors.T - matrix
            rest.flat[:: size + 1] += values[0] * (1 - 1e-9)
            cholesky(rest.T, overwrite_a=True, check_finite=False)
            return values, vectors
    return eigh(matrix, subset_by_index=(size - rank, size - 1))


@dataclass
class _Profile:
    """The likelihood of standardised rows, at the best components for each noise."""

    rows: Array
    rank: int
    accuracy: float = 0.1
    basis: Array | None = None

    def __post_init__(self) -> None:
        self.tall = len(self.rows) >= self.rows.shape[1]
        self.matrix = self.rows.T @ self.rows if self.tall else self.rows

    @cached_property
    def variances(self) -> Array:
        return self.matrix.diagonal() if self.tall else (self.rows**2).sum(axis=0)

    @property
    def is_large(self) -> bool:
        return min(self.rows.shape) > 4 * (self.rank + _SPARE_AXES) + 50

    def starts(self) -> list[Array]:
        """Start from principal components and, if it is cheap, as Joreskog does.

        His noise is most of what the other features leave unexplained. Either start
        can end at a local maximum; with many features, his is drawn to near-duplicates.
        """
        size = self.rows.shape[1]
        if size > 100:
            return [np.ones(size)]
        precision = np.linalg.inv(self.rows.T @ self.rows + 1e-6 * np.eye(size))
        return [np.ones(size), (1 - 0.5 * self.rank / size) / precision.diagonal()]

    def spectrum(self, noise: Array) -> tuple[Array, Array]:
        """Return the leading eigenvalues, at least 1, and axes in the noise's units."""
        stds = np.sqrt(noise)
        if self.is_large:
            values, axes = self._refine(stds)
        elif self.tall:
            values, vectors = np.linalg.eigh(self.matrix / stds / stds[:, None])
            values, axes = values[::-1], vectors.T[::-1]
        else:
            values, axes = principal_axes(self.rows / stds)
        return np.maximum(values[: self.rank], 1), axes[: self.rank]

    def _refine(self, stds: Array) -> tuple[Array, Array]:
        """Improve the last call's axes, which costs far less than starting afresh."""

        def times(axes: Array) -> Array:
            product = (axes / stds) @ self.matrix.T
            return (product if self.tall else product @ self.matrix) / stds

        size = self.rank + _SPARE_AXES
        if self.basis is None:
            self.basis = np.random.default_rng(0).standard_normal((size, len(stds)))
        image = self.basis / stds
        for _ in range(_MAX_REFINEMENTS):
            axes = _orthonormal(image)
            image = times(axes)
            values, vectors = np.linalg.eigh(image @ axes.T)
            values, turn = values[::-1], vectors.T[::-1]
            axes, image = turn @ axes, turn @ image
            # Perturbation theory tells how much loss the axes' errors still hide.
            leading = np.maximum(values[: self.rank], 1)
            errors = (image - values[:, None] * axes)[: self.rank]
            gaps = np.maximum(leading - values[-1] / 2, 0.5)
            hidden = np.vecdot(errors, errors) @ ((1.001 - 1 / leading) / gaps)
            # The shift centres the unwanted eigenvalues on zero, so they fade sooner.
            image -= max(values[-1] / 2, 1e-6) * axes
            if hidden < self.accuracy + 1e-14 * leading.sum():
                break
        self.basis = image * stds
        return values, axes

    def loss(self, log_noise: Array) -> tuple[float, Array]:
        """Return -2 log likelihood a row, less a constant, and its gradient."""
        noise = np.exp(log_noise)
        values, axes = self.spectrum(noise)
        left = self.variances / noise - (values - 1) @ axes**2
        return log_noise.sum() + left.sum() + np.log(values).sum(), 1 - left


def _orthonormal(rows: Array) -> Array:
    """Orthonormalise rows; by Cholesky, which is quicker, if they are far apart."""
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    gram = rows @ rows.T
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(gram))
        if abs(inverse).max() < 10:
            return inverse @ rows
    except np.linalg.LinAlgError:
        pass
    return np.linalg.qr(rows.T)[0].T


def summary_of(constraints: Constraints) -> Summary:
    assert constraints.summary is not None
    return constraints.summary


def exact_tol(n_rows: float) -> float:
    """Return the gain for each row under which `fit_factors` is at the optimum."""
    return min(FactorModel.rough_tol, 1e-4 / n_rows)


def fit_factors(
    data: Sequences,
    rank: int,
    constraints: Constraints,
    max_iter: int,
    tol: float,
    start: Array | None = None,
) -> Fit[FactorModel]:
    """Fit factor analysis by L-BFGS on the log noise. Gaps count as the mean."""
    summary = summary_of(constraints)
    varies, std = summary.varies, summary.std[summary.varies]
    model = FactorModel(
        summary.mean, np.zeros((rank, len(varies))), constraints.floor.copy(), False
    )
    if not varies.any():
        return Fit(model, [], True, None)
    rows = scaled_rows(data, summary.mean, summary.std)
    components, model.noise[varies], losses, converged = fit_scaled_rows(
        rows if varies.all() else rows[:, varies],
        std,
        rank,
        constraints.floor[varies],
        max_iter,
        tol,
        None if start is None else start[varies],
    )
    model.components[:, varies] = components
    constant = (
        len(varies) * LOG_2PI
        + np.log(std**2).sum()
        + np.log(model.noise[~varies]).sum()
    )
    history = [-0.5 * (loss + constant) * data.total_weight for loss in losses]
    return Fit(model, history, converged, None)


@threads()
def fit_scaled_rows(
    rows: Array,
    std: Array,
    rank: int,
    floor: Array,
    max_iter: int,
    tol: float,
    start: Array | None,
) -> tuple[Array, Array, list[float], bool]:
    """Fit factors to the correlations rows.T @ rows, of features with this `std`.

    Return the components, the noise, the losses, and whether those settled.
    """
    profile, lowest = _Profile(rows, rank), np.log(floor / std**2)
    starts = profile.starts() if start is None else [start / std**2]
    runs = [_descend(profile, guess, lowest, max_iter, tol) for guess in starts]
    # Rounding must not choose between runs that are equally good.
    best = min(run[1][-1] for run in runs) + max(10 * tol, 1e-8)
    noise, losses, converged = next(run for run in runs if run[1][-1] <= best)
    profile.accuracy = tol / 100
    values, axes = profile.spectrum(noise)
    components = np.zeros((rank, len(std)))
    components[: len(axes)] = np.sqrt(values - 1)[:, None] * axes * np.sqrt(noise) * std
    return components, noise * std**2, losses, converged


def _descend(
    profile: _Profile, start: Array, lowest: Array, max_iter: int, tol: float
) -> tuple[Array, list[float], bool]:
    """Return the noise, the loss at each iteration, and whether that has settled."""
    bounds = Bounds(lowest, np.maximum(lowest, 0))
    point = np.clip(np.log(start), bounds.lb, bounds.ub)
    losses: list[float] = []

    def settled() -> bool:
        # One short step of a quasi-Newton method proves little.
        return len(losses) > 2 and abs(losses[-3] - losses[-1]) < 2 * tol

    def record(intermediate_result: Any) -> None:
        losses.append(intermediate_result.fun)
        profile.accuracy = min(
            profile.accuracy, max(losses[-2] - losses[-1], tol) / 100
        )
        if settled():
            raise StopIteration

    # EM steps come first: they cannot leap into a poor basin, as a line search can.
    for _ in range(min(_EM_STEPS, max_iter)):
        loss, slope = profile.loss(point)
        losses.append(loss)
        point = np.clip(
            point + np.log(np.maximum(1 - slope, 1e-3)), bounds.lb, bounds.ub
        )
    profile.accuracy = 1e-3
    if len(losses) < max_iter:
        options = {"maxiter": max_iter - len(losses), "ftol": 0, "gtol": 1e-9}
        point = minimize(
            profile.loss,
            point,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            callback=record,
            options=options,
        ).x
    # Short of max_iter, L-BFGS stops only where rounding hides any further gain.
    return np.exp(point), losses, settled() or len(losses) < max_iter


def in_standard_form(model: FactorModel, std: Array) -> FactorModel:
    """Turn the factors so that their posteriors are uncorrelated, strongest first."""
    turn = np.linalg.svd(model.components / np.sqrt(model.noise), full_matrices=False)[
        0
    ]
    components = turn.T @ model.components
    return replace(model, components=components * signs_of(components / std)[:, None])


def signs_of(loadings: Array) -> Array:
    """Return the signs that make rows mostly positive; uneven weights break ties."""
    weights = 1 + 0.01 * np.cos(np.arange(loadings.shape[1]))
    return np.where(loadings @ weights < 0, -1.0, 1.0)
