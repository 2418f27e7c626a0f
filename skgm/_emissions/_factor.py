"""The factor covariance structure: low rank plus diagonal or spherical noise."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from math import isqrt
from typing import Any, Self

import numpy as np

from .._data import Array, check_choice, check_integer, check_parameter
from .._training import Constraints
from ._covariance import Covariance, CovarianceSettings
from ._scoring import LOG_2PI, Scorer, centre_of, diagonal_scorer, expands_safely
from ._structures import Diagonal, Spherical, check_variances

# Noise under this fraction of the variance would be lost to rounding.
SMALLEST_NOISE_FRACTION = 1e-12

_INNER_STEPS = 3


class Factor(CovarianceSettings):
    """Give each Gaussian the covariance ``components.T @ components + noise``.

    As a `covariance_type`, this makes mixtures of factor analysers or, with spherical
    noise, of probabilistic PCA. The model gets `components_`, of shape
    (..., rank, n_features), and `noise_variance_`, of shape (..., n_features) or (...).

    Parameters
    ----------
    rank : int or None, default=None
        Factors a Gaussian, at most n_features. None takes the rank of any given
        components, or else the largest integer under sqrt(n_features), at least 1.
    noise : {"diag", "spherical"}, default="diag"

    See Also
    --------
    skgm.decomposition.FactorAnalysis : One such Gaussian, with its factors.

    References
    ----------
    .. [1] J. Bilmes, "Graphical Models and Automatic Speech Recognition", section 3.2.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.covariance import Factor
    >>> from skgm.mixture import GaussianMixture
    >>> X = np.random.default_rng(0).normal(size=(200, 6))
    >>> GaussianMixture(1, covariance_type=Factor(rank=2)).fit(X).components_.shape
    (1, 2, 6)
    """

    def __init__(self, rank: int | None = None, noise: str = "diag") -> None:
        self.rank = rank
        self.noise = noise

    def _structure(self) -> type[Covariance]:
        if self.rank is not None:
            check_integer(self.rank, "rank")
        check_choice(self.noise, "noise", ("diag", "spherical"))
        return LowRank


class LowRank(Covariance):
    """`components` is (n_gaussians, rank, n_features); `noise` lacks the rank."""

    names = ("components", "noise_variance")

    def __init__(self, components: Array, noise: Array, spherical: bool) -> None:
        self.components, self.noise, self.spherical = components, noise, spherical

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, Any], shape: tuple[int, ...], settings: Any
    ) -> Self:
        components = check_parameter(arrays["components"], "components")
        given = components.shape[-2] if components.ndim > len(shape) else 0
        rank = _rank(settings.rank or given, shape[-1])
        check_parameter(components, "components", (*shape[:-1], rank, shape[-1]))
        components = components.reshape(-1, rank, shape[-1])
        spherical = settings.noise == "spherical"
        noise = check_variances(
            arrays["noise_variance"],
            "noise_variance",
            shape[:-1] if spherical else shape,
        ).reshape(len(components), -1)
        return cls(components, noise * np.ones(shape[-1]), spherical)

    @classmethod
    def from_variances(cls, variances: Array, settings: Any) -> Self:
        n_gaussians, size = variances.shape
        spherical = settings.noise == "spherical"
        noise = (Spherical if spherical else Diagonal).from_variances(variances, None)
        components = np.zeros((n_gaussians, _rank(settings.rank, size), size))
        return cls(components, noise.values, spherical)

    def arrays(self, shape: tuple[int, ...]) -> dict[str, Array]:
        noise = self.noise.reshape(shape)
        return {
            "components": self.components.reshape(*shape[:-1], -1, shape[-1]),
            "noise_variance": noise[..., 0].copy() if self.spherical else noise,
        }

    def dense(self) -> Array:
        return self.components.mT @ self.components + Diagonal(self.noise).dense()

    @cached_property
    def variances(self) -> Array:
        return (self.components**2).sum(axis=1) + self.noise

    @property
    def frames_needed(self) -> int:
        return self.components.shape[1] + 3

    @cached_property
    def spectrum(self) -> tuple[Array, Array, Array]:
        """The thin SVD of the components, in units of the noise."""
        scaled = self.components / np.sqrt(self.noise)[:, None]
        return np.linalg.svd(scaled, full_matrices=False)

    @cached_property
    def log_determinants(self) -> Array:
        return np.log(self.noise).sum(axis=1) + np.log1p(self.spectrum[1] ** 2).sum(1)

    def scorer(self, means: Array) -> Scorer:
        _, values, axes = self.spectrum
        centre, stds = centre_of(means), np.sqrt(self.noise)
        if not expands_safely(
            abs(means - centre) + np.sqrt(self.variances), self.noise
        ):
            return lambda frames: self._direct_scores(frames, means)
        # By Woodbury's identity, each factor adds a square to the noise's own score.
        diagonal = diagonal_scorer(means, self.noise)
        lengths = values / np.sqrt(2 + 2 * values**2)
        rows = axes * lengths[..., None] / stds[:, None]
        offsets = rows @ (means - centre)[..., None]
        constants = -0.5 * np.log1p(values**2).sum(axis=1, keepdims=True)

        def score(frames: Array) -> Array:
            table = diagonal(frames) + constants
            for start in range(0, len(frames), 512):
                tile = np.s_[start : start + 512]
                along = rows.reshape(-1, len(centre)) @ (frames[tile] - centre).T
                along = along.reshape(*values.shape, -1)
                along -= offsets
                table[:, tile] += np.einsum("gkn,gkn->gn", along, along)
            return table

        return score

    def _direct_scores(self, frames: Array, means: Array) -> Array:
        """Add the squares along and across the factors, so that nothing cancels."""
        _, values, axes = self.spectrum
        table = np.empty((len(means), len(frames)))
        for g, mean in enumerate(means):
            across = (frames - mean) / np.sqrt(self.noise[g])
            along = across @ axes[g].T
            across -= along @ axes[g]
            table[g] = np.vecdot(across, across) + along**2 @ (1 / (1 + values[g] ** 2))
        return -0.5 * (table + self.log_determinants[:, None] + len(mean) * LOG_2PI)

    def update(self, counts: Array, scatter: Array, constraints: Constraints) -> Self:
        seen = counts > 0
        matrices = scatter[seen] / counts[seen, None, None]
        part = self.take(np.flatnonzero(seen))
        floor = SMALLEST_NOISE_FRACTION * np.einsum("gii->gi", matrices)
        if self.spherical:
            floor = np.maximum(
                floor.max(axis=1, keepdims=True), constraints.shared_floor
            )
        else:
            floor = np.maximum(floor, constraints.floor)
        exact = self.spherical or "noise_variance" in constraints.frozen
        for _ in range(1 if exact else _INNER_STEPS):
            part = part.step(matrices, floor, constraints.frozen)
        components, noise = self.components.copy(), self.noise.copy()
        components[seen], noise[seen] = part.components, part.noise
        return type(self)(components, noise, self.spherical)

    def step(self, matrices: Array, floor: Array, frozen: frozenset[str]) -> Self:
        """Take the best components for the noise, then an EM step for the noise."""
        model, noise = self, self.noise
        if "components" not in frozen:
            rank, size = self.components.shape[1:]
            stds = np.sqrt(noise)[:, None]
            values, vectors = np.linalg.eigh(matrices / stds / stds.mT)
            values, axes = values[:, ::-1], vectors.mT[:, ::-1][:, :rank]
            level = np.ones((len(noise), 1))
            if self.spherical and "noise_variance" not in frozen:
                # The joint maximum has a closed form.
                rest = values[:, min(rank, size - 1) :].mean(axis=1, keepdims=True)
                level = np.maximum(rest, floor / noise[:, :1])
            signs = np.where(axes @ np.cos(np.arange(size)) < 0, -1, 1)
            lengths = signs * np.sqrt(np.maximum(values[:, :rank] - level, 0))
            components = lengths[..., None] * axes * stds
            model = type(self)(components, noise * level, self.spherical)
            if self.spherical or "noise_variance" in frozen:
                return model
        noise = model.residual_variances(matrices)
        if self.spherical:
            noise[:] = noise.mean(axis=1, keepdims=True)
        return type(self)(model.components, np.maximum(noise, floor), self.spherical)

    def residual_variances(self, matrices: Array) -> Array:
        """Return the expected squares of the noise, given the data's covariances."""
        _, values, axes = self.spectrum
        stds = np.sqrt(self.noise)[:, None]
        ratios = (values**2 / (1 + values**2))[..., None]
        explained = axes.mT @ (ratios * axes)
        rest = np.eye(axes.shape[2]) - explained
        squares = np.vecdot(rest @ (matrices / stds / stds.mT), rest)
        return self.noise * (squares + np.einsum("gii->gi", explained))

    def take(self, gaussians: Array) -> Self:
        return type(self)(
            self.components[gaussians], self.noise[gaussians], self.spherical
        )

    def n_parameters(self, frozen: frozenset[str]) -> int:
        n_gaussians, rank, size = self.components.shape
        count = 0
        if "components" not in frozen:
            # Rotating the factors changes nothing.
            count += rank * size - rank * (rank - 1) // 2
        if "noise_variance" not in frozen:
            count += 1 if self.spherical else size
        return n_gaussians * min(count, size * (size + 1) // 2)

    def gradient(self, counts: Array, second: Array, natural: bool) -> Array:
        by_entry = self.matrix_gradient(counts, second)
        by_components = 2 * self.components @ by_entry
        by_noise = np.einsum("...ii->...i", by_entry)
        if self.spherical:
            by_noise = by_noise.sum(axis=-1, keepdims=True)
        if natural:
            # Divide by the root of each parameter's own Fisher information.
            precisions = self.precisions
            diagonal = np.einsum("gii->gi", precisions)
            pulled = self.components @ precisions
            strengths = np.vecdot(pulled, self.components)[..., None]
            information = strengths * diagonal[:, None] + pulled**2
            by_components /= np.sqrt(np.where(information > 0, information, 1))
            if self.spherical:
                diagonal = np.linalg.norm(precisions, axis=(1, 2))[:, None]
            by_noise = by_noise * np.sqrt(2) / diagonal
        parts = by_components, by_noise
        return np.hstack([part.reshape(len(counts), -1) for part in parts])

    def gradient_labels(self, gaussians: list[str], features: list[str]) -> list[str]:
        factors = range(self.components.shape[1])
        noises = ["noise"] if self.spherical else [f"noise_{f}" for f in features]
        return [
            *(
                f"{g}_factor{k}_{f}"
                for g in gaussians
                for k in factors
                for f in features
            ),
            *(f"{g}_{noise}" for g in gaussians for noise in noises),
        ]


def _rank(rank: int | None, n_features: int) -> int:
    if rank and rank > n_features:
        raise ValueError(f"rank={rank} is more than n_features={n_features}.")
    return rank or max(isqrt(n_features - 1), 1)
