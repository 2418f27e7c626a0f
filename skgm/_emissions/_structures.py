"""The spherical, diagonal, full and tied covariance structures."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._data import Array, check_parameter
from .._training import Constraints
from ._covariance import Covariance, floor_matrices, pair_labels, per_frame
from ._scoring import (
    Scorer,
    diagonal_scorer,
    full_scorer,
    transformed_scorer,
    upper_triangle,
)


def check_variances(value: Any, name: str, shape: tuple[int, ...]) -> Array:
    variances = check_parameter(value, name, shape)
    if (variances <= 0).any():
        raise ValueError(f"{name} must be positive.")
    return variances


class Diagonal(Covariance):
    moments = "diag"
    closed_form = True

    def __init__(self, values: Array) -> None:
        self.values = values

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, Any], shape: tuple[int, ...], settings: Any
    ) -> Self:
        values = check_variances(arrays["covariances"], "covariances", shape)
        return cls(values.reshape(-1, shape[-1]))

    @classmethod
    def from_variances(cls, variances: Array, settings: Any) -> Self:
        return cls(variances)

    def arrays(self, shape: tuple[int, ...]) -> dict[str, Array]:
        return {"covariances": self.values.reshape(shape)}

    def dense(self) -> Array:
        return self.values[:, :, None] * np.eye(self.values.shape[1])

    @cached_property
    def variances(self) -> Array:
        return self.values

    def scorer(self, means: Array) -> Scorer:
        return diagonal_scorer(means, self.values)

    def update(self, counts: Array, scatter: Array, constraints: Constraints) -> Self:
        return type(self)(
            np.maximum(per_frame(counts, scatter, self.values), constraints.floor)
        )

    def take(self, gaussians: Array) -> Self:
        return type(self)(self.values[gaussians])

    def mean_gradient(self, first: Array, natural: bool) -> Array:
        return first / (np.sqrt(self.values) if natural else self.values)

    def gradient(self, counts: Array, second: Array, natural: bool) -> Array:
        excess = second / self.values - counts[..., None]
        return excess / (np.sqrt(2) if natural else 2 * self.values)

    def gradient_labels(self, gaussians: list[str], features: list[str]) -> list[str]:
        return [f"{g}_{feature}" for g in gaussians for feature in features]

    def colour(self, noise: Array, gaussians: Array) -> Array:
        return noise * np.sqrt(self.values)[gaussians]


class Spherical(Diagonal):
    """Held as a diagonal whose entries are equal."""

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, Any], shape: tuple[int, ...], settings: Any
    ) -> Self:
        values = check_variances(arrays["covariances"], "covariances", shape[:-1])
        return cls(np.repeat(values.reshape(-1, 1), shape[-1], axis=1))

    @classmethod
    def from_variances(cls, variances: Array, settings: Any) -> Self:
        return cls(_levelled(variances))

    def arrays(self, shape: tuple[int, ...]) -> dict[str, Array]:
        return {"covariances": self.values[:, 0].reshape(shape[:-1]).copy()}

    def update(self, counts: Array, scatter: Array, constraints: Constraints) -> Self:
        values = _levelled(per_frame(counts, scatter, self.values))
        return type(self)(np.maximum(values, constraints.shared_floor))

    def gradient(self, counts: Array, second: Array, natural: bool) -> Array:
        total = super().gradient(counts, second, natural).sum(axis=-1)
        return total / np.sqrt(self.values.shape[1]) if natural else total

    def gradient_labels(self, gaussians: list[str], features: list[str]) -> list[str]:
        return gaussians


def _levelled(variances: Array) -> Array:
    return np.repeat(variances.mean(axis=1, keepdims=True), variances.shape[1], axis=1)


class Full(Covariance):
    closed_form = True

    def __init__(self, matrices: Array) -> None:
        self.matrices = matrices

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, Any], shape: tuple[int, ...], settings: Any
    ) -> Self:
        matrices = check_parameter(
            arrays["covariances"], "covariances", cls._shape(shape)
        )
        covariance = cls(matrices.reshape(-1, shape[-1], shape[-1]))
        std = np.linalg.norm(covariance.cholesky, axis=2)
        asymmetry = abs(covariance.matrices - covariance.matrices.mT)
        if (asymmetry > 1e-5 * std[:, :, None] * std[:, None]).any():
            raise ValueError("covariances must be symmetric.")
        return covariance

    @staticmethod
    def _shape(shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape, shape[-1])

    @classmethod
    def from_variances(cls, variances: Array, settings: Any) -> Self:
        return cls(Diagonal(variances).dense())

    def arrays(self, shape: tuple[int, ...]) -> dict[str, Array]:
        return {"covariances": self.matrices.reshape(self._shape(shape))}

    def dense(self) -> Array:
        return self.matrices

    @property
    def frames_needed(self) -> int:
        return self.matrices.shape[1] + 2

    def scorer(self, means: Array) -> Scorer:
        return full_scorer(means, self.whiteners, self.log_determinants, self.variances)

    def update(self, counts: Array, scatter: Array, constraints: Constraints) -> Self:
        matrices = per_frame(counts, scatter, self.matrices)
        return type(self)(floor_matrices(matrices, constraints.floor))

    def take(self, gaussians: Array) -> Self:
        return type(self)(self.matrices[gaussians])

    def layout(self, shape: tuple[int, ...]) -> list[tuple[str, Array | None]]:
        upper = np.triu(np.ones(self.matrices.shape, bool))
        return [("covariances", np.flatnonzero(upper))]

    def gradient(self, counts: Array, second: Array, natural: bool) -> Array:
        i, j = upper_triangle(self.matrices.shape[1])
        # An entry off the diagonal moves together with its mirror image.
        factors = np.where(i == j, np.sqrt(2) if natural else 1.0, 2.0)
        return self.matrix_gradient(counts, second, natural)[..., i, j] * factors

    def gradient_labels(self, gaussians: list[str], features: list[str]) -> list[str]:
        return pair_labels(gaussians, features)


class Tied(Full):
    """One full matrix for all Gaussians."""

    moments = "pooled"
    shared_names = ("covariances",)

    @staticmethod
    def _shape(shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[-1], shape[-1])

    @classmethod
    def from_variances(cls, variances: Array, settings: Any) -> Self:
        return cls(np.diag(variances.mean(axis=0))[None])

    @property
    def frames_needed(self) -> int:
        return 2

    def scorer(self, means: Array) -> Scorer:
        log_jacobian = -0.5 * self.log_determinants[0]
        return transformed_scorer(
            means, self.whiteners[0], np.ones_like(means), log_jacobian
        )

    def update(self, counts: Array, scatter: Array, constraints: Constraints) -> Self:
        return super().update(counts.sum(keepdims=True), scatter, constraints)

    def take(self, gaussians: Array) -> Self:
        return self

    def gradient(self, counts: Array, second: Array, natural: bool) -> Array:
        return super().gradient(counts.sum(axis=1, keepdims=True), second, natural)

    def gradient_labels(self, gaussians: list[str], features: list[str]) -> list[str]:
        return pair_labels(["tied"], features)
