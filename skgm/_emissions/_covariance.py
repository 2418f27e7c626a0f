"""What Gaussians need from a covariance structure."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from sklearn.base import BaseEstimator

from .._data import Array
from .._training import Constraints, Parameter, Statistics
from ._scoring import Scorer, upper_triangle


class Covariance(ABC):
    """The immutable covariances of a set of Gaussians.

    A structure gives its dense matrices, its scorer and its M-step. Missing values,
    sampling and the derivatives by the means follow from the matrices.

    `moments` names the second moments that the M-step reads: "diag"
    (n_gaussians, n_features), "full" (n_gaussians, n_features, n_features), or
    "pooled" (1, n_features, n_features).
    """

    moments: ClassVar[Literal["diag", "full", "pooled"]] = "full"
    names: ClassVar[tuple[str, ...]] = ("covariances",)
    # The names that have no entry for each Gaussian.
    shared_names: ClassVar[tuple[str, ...]] = ()
    # Whether `update` reaches the maximum, and does not just climb.
    closed_form: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def from_arrays(
        cls, arrays: Mapping[str, Any], shape: tuple[int, ...], settings: Any
    ) -> Self:
        """Validate public arrays. `shape` is that of the means."""

    @classmethod
    @abstractmethod
    def from_variances(cls, variances: Array, settings: Any) -> Self:
        """Start from uncorrelated features, of shape (n_gaussians, n_features)."""

    @abstractmethod
    def arrays(self, shape: tuple[int, ...]) -> dict[str, Array]:
        """Undo `from_arrays`."""

    @abstractmethod
    def dense(self) -> Array:
        """Return matrices of shape (n_gaussians or 1, n_features, n_features)."""

    @abstractmethod
    def scorer(self, means: Array) -> Scorer:
        """Prepare the log densities of complete frames."""

    @abstractmethod
    def update(self, counts: Array, scatter: Array, constraints: Constraints) -> Self:
        """Raise the likelihood of second moments taken about the new means.

        A Gaussian with a count of zero keeps its parameters.
        """

    @abstractmethod
    def take(self, gaussians: Array) -> Self:
        """Select or repeat Gaussians."""

    def n_parameters(self, frozen: frozenset[str]) -> int:
        """Count the free parameters of a structure that has several arrays."""
        raise NotImplementedError

    @abstractmethod
    def gradient(self, counts: Array, second: Array, natural: bool) -> Array:
        """Differentiate by the structure's own parameters; one row a segment."""

    @abstractmethod
    def gradient_labels(self, gaussians: list[str], features: list[str]) -> list[str]:
        """Label the columns of `gradient`."""

    def layout(self, shape: tuple[int, ...]) -> list[tuple[str, Array | None]]:
        """List the arrays that `gradient` runs over, each with its `entries`."""
        return [(name, None) for name in self.names]

    def parameters(
        self,
        shape: tuple[int, ...],
        owners: Callable[[], list[str]],
        frozen: frozenset[str],
    ) -> list[Parameter]:
        """Describe the arrays. `owners` labels the Gaussians."""
        arrays, found, start = self.arrays(shape), [], 0

        def part(name: str, entries: Array | None, own: slice) -> Parameter:
            def gradient(statistics: Statistics, natural: bool) -> Array:
                counts, second = statistics["counts"], statistics["second"]
                rows = self.gradient(counts, second, natural)
                return rows.reshape(len(rows), -1)[:, own]

            is_variance = name in ("covariances", "noise_variance")
            return Parameter(
                name,
                arrays[name],
                gradient,
                "covariance" if is_variance and entries is not None else "entries",
                (0.0 if is_variance else -np.inf, np.inf),
                entries=entries,
                kind="covariances",
                labels=lambda features: self.gradient_labels(owners(), features)[own],
            )

        for name, entries in self.layout(shape):
            size = arrays[name].size if entries is None else len(entries)
            found.append(part(name, entries, slice(start, start + size)))
            start += size
        if len(found) == 1:
            return found
        free = [k for k, p in enumerate(found) if p.name not in frozen]
        excess = sum(p.count(frozen) for p in found) - self.n_parameters(frozen)
        for k in sorted(free, key=lambda k: -found[k].value.size):
            own = min(excess, found[k].count(frozen))
            found[k], excess = replace(found[k], n_redundant=own), excess - own
        return found

    @property
    def frames_needed(self) -> int:
        """The fewest frames that give one Gaussian a covariance of its own."""
        return 3

    @cached_property
    def variances(self) -> Array:
        """The matrices' diagonals, of shape (n_gaussians or 1, n_features)."""
        return np.einsum("gii->gi", self.dense())

    @cached_property
    def cholesky(self) -> Array:
        try:
            return np.linalg.cholesky(self.dense())
        except np.linalg.LinAlgError as error:
            raise ValueError("covariances must be positive definite.") from error

    @cached_property
    def whiteners(self) -> Array:
        """The inverses of the Cholesky factors."""
        return np.array(
            [dtrtri(factor, lower=1)[0] for factor in self.cholesky], order="C"
        )

    @cached_property
    def precisions(self) -> Array:
        return self.whiteners.mT @ self.whiteners

    @cached_property
    def log_determinants(self) -> Array:
        return 2 * np.log(np.einsum("gii->gi", self.cholesky)).sum(axis=1)

    def mean_gradient(self, first: Array, natural: bool) -> Array:
        """Map sums of x - mean (n_segments, n_gaussians, n_features) to derivatives."""
        matrices = self.whiteners if natural else self.precisions
        return (first.swapaxes(0, 1) @ matrices.mT).swapaxes(0, 1)

    def matrix_gradient(
        self, counts: Array, second: Array, natural: bool = False
    ) -> Array:
        """Differentiate by each entry of the dense, or of the whitened, matrices."""
        matrices = self.whiteners if natural else self.precisions
        excess = second - counts[..., None, None] * self.dense()
        return 0.5 * matrices @ excess @ matrices.mT

    def colour(self, noise: Array, gaussians: Array) -> Array:
        """Give rows of unit noise the covariances of their Gaussians."""
        for index, factor in enumerate(self.cholesky):
            rows = gaussians % len(self.cholesky) == index
            noise[rows] = noise[rows] @ factor.T
        return noise


class CovarianceSettings(BaseEstimator):
    """A public `covariance_type` with parameters, which a grid search can reach."""

    def _structure(self) -> type[Covariance]:
        """Check the parameters, and return the class that they configure."""
        raise NotImplementedError


def pair_labels(owners: list[str], features: list[str]) -> list[str]:
    """Label the upper triangle of each owner's matrix."""
    pairs = list(zip(*upper_triangle(len(features))))
    return [f"{g}_{features[i]}_{features[j]}" for g in owners for i, j in pairs]


def per_frame(counts: Array, sums: Array, previous: Array) -> Array:
    """Divide each Gaussian's sums by its count, or keep `previous` if that is zero."""
    counts = counts.reshape(-1, *[1] * (sums.ndim - 1))
    return np.divide(sums, counts, out=previous.copy(), where=counts > 0)


def floor_matrices(matrices: Array, floor: Array) -> Array:
    """Return the likeliest matrices that exceed diag(floor) in every direction."""
    units = np.sqrt(floor)[:, None] * np.sqrt(floor)
    result = (matrices + matrices.mT) / 2
    # These keep a factorisation possible when the floor is tiny.
    margins = 1e-13 * abs(result.diagonal(0, 1, 2))
    lowered = result - (floor + margins)[..., None] * np.eye(len(floor))
    for matrix, margin, rest in zip(result, margins, lowered):
        if dpotrf(rest, lower=1, clean=0)[1]:
            values, vectors = np.linalg.eigh(matrix / units)
            lift = vectors * np.sqrt(np.maximum(1 - values, 0))
            matrix += lift @ lift.T * units + np.diag(margin)
            _repair(matrix, floor)
    return result


def _repair(matrix: Array, floor: Array) -> None:
    """Load the diagonal if rounding in a badly scaled matrix left it indefinite."""
    for load in 10.0 ** np.arange(-13, 3):
        try:
            np.linalg.cholesky(matrix)
            return
        except np.linalg.LinAlgError:
            matrix += np.diag(load * (abs(matrix.diagonal()) + floor))
