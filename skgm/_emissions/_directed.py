"""The directed structure: each feature is regressed on a few others."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import solve_triangular

from .._data import Array, check_parameter
from .._jit import directed as kernels
from .._training import Constraints
from ._covariance import Covariance, CovarianceSettings, floor_matrices
from ._graphs import check_graph, check_limit, correlations, regress, topological_order
from ._scoring import Scorer
from ._structures import check_variances


class Directed(CovarianceSettings):
    """A `covariance_type` in which each feature is regressed on a few parents.

    Each Gaussian has the precision (I - B)' D (I - B). The model gets B as
    `coefficients_`, of shape (..., n_features, n_features), in which row i is zero but
    at the parents of feature i. It gets the residual variances, 1 / diag(D), as
    `noise_variance_`, of shape (..., n_features).

    Parameters
    ----------
    parents : dict, list of lists or boolean matrix, default=None
        The indices of each feature's parents, or a matrix [child, parent], for all
        Gaussians. None lets each Gaussian choose them among the earlier features, and
        change them during EM whenever that raises the likelihood.
    max_parents : int or None, default=2
        The most parents chosen for a feature when `parents` is None. None sets no
        limit, which gives a full covariance.

    See Also
    --------
    SparseDirectedGaussian : One such Gaussian, with a search for its graph.

    References
    ----------
    .. [1] J. A. Bilmes, "Factored sparse inverse covariance matrices", ICASSP, 2000.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skgm.covariance import Directed
    >>> from skgm.mixture import GaussianMixture
    >>> model = GaussianMixture(covariance_type=Directed(max_parents=1))
    >>> model.fit(load_iris().data).coefficients_[0, 3].round(2).tolist()
    [0.0, 0.0, 0.42, 0.0]
    """

    def __init__(self, parents: Any = None, max_parents: int | None = 2) -> None:
        self.parents = parents
        self.max_parents = max_parents

    def _structure(self) -> type[Covariance]:
        check_limit(self.max_parents, 1)
        return DirectedCovariance


class DirectedCovariance(Covariance):
    """`graph` holds the given parents. If it is None, edges are where B is not 0."""

    names = ("coefficients", "noise_variance")

    def __init__(
        self, coefficients: Array, noise: Array, graph: Array | None, limit: int
    ) -> None:
        self.coefficients, self.noise = coefficients, noise
        self.graph, self.limit = graph, limit
        self.edges = coefficients != 0
        if graph is not None:
            if (self.edges & ~graph).any():
                raise ValueError("coefficients must be 0 outside the given parents.")
            self.edges |= graph
        self.orders = [topological_order(e, "coefficients") for e in self.edges]

    @classmethod
    def _configured(cls, coefficients: Array, noise: Array, settings: Any) -> Self:
        size = noise.shape[1]
        if settings.parents is None:
            limit = check_limit(settings.max_parents, size)
            return cls(coefficients, noise, None, limit)
        graph = check_graph(settings.parents, size)
        return cls(coefficients, noise, graph, int(graph.sum(axis=1).max()))

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, Any], shape: tuple[int, ...], settings: Any
    ) -> Self:
        size = shape[-1]
        slopes = check_parameter(arrays["coefficients"], "coefficients", (*shape, size))
        noise = check_variances(arrays["noise_variance"], "noise_variance", shape)
        return cls._configured(
            slopes.reshape(-1, size, size), noise.reshape(-1, size), settings
        )

    @classmethod
    def from_variances(cls, variances: Array, settings: Any) -> Self:
        coefficients = np.zeros((*variances.shape, variances.shape[1]))
        return cls._configured(coefficients, variances, settings)

    def arrays(self, shape: tuple[int, ...]) -> dict[str, Array]:
        return {
            "coefficients": self.coefficients.reshape(*shape, shape[-1]),
            "noise_variance": self.noise.reshape(shape),
        }

    @cached_property
    def _unmixing(self) -> Array:
        """I - B, which maps x - mean to residuals."""
        return np.eye(self.noise.shape[1]) - self.coefficients

    @cached_property
    def whiteners(self) -> Array:
        return self._unmixing / np.sqrt(self.noise)[:, :, None]

    @cached_property
    def cholesky(self) -> Array:
        """The whiteners' inverses, triangular in each graph's own order."""
        factors = np.empty_like(self.coefficients)
        for factor, whitener, order in zip(factors, self.whiteners, self.orders):
            cells = np.ix_(order, order)
            factor[cells] = solve_triangular(
                whitener[cells], np.eye(len(order)), lower=True
            )
        return factors

    @cached_property
    def log_determinants(self) -> Array:
        return np.log(self.noise).sum(axis=1)

    @cached_property
    def variances(self) -> Array:
        return (self.cholesky**2).sum(axis=2)

    def dense(self) -> Array:
        return self.cholesky @ self.cholesky.mT

    @property
    def frames_needed(self) -> int:
        return self.limit + 3

    def scorer(self, means: Array) -> Scorer:
        starts = np.append(0, np.cumsum(self.edges.sum(axis=2)))
        parents = np.flatnonzero(self.edges) % means.shape[1]
        slopes = self.coefficients[self.edges]
        return lambda frames: kernels.log_densities(
            frames, means, self.noise, starts, parents, slopes
        )

    def update(self, counts: Array, scatter: Array, constraints: Constraints) -> Self:
        coefficients, noise = self.coefficients.copy(), self.noise.copy()
        for g in np.flatnonzero(counts > 0).tolist():
            matrix = scatter[g] / counts[g]
            best = _residual_variances(matrix, coefficients[g])
            if "coefficients" not in constraints.frozen:
                # The search is greedy and sees a floored matrix, so a proposal can
                # be worse. The likelihood is a product over children: each may refuse.
                for proposal in self._proposals(g, matrix, constraints.floor):
                    left = _residual_variances(matrix, proposal)
                    wins = left <= best * (1 + 1e-12)
                    coefficients[g, wins], best[wins] = proposal[wins], left[wins]
            if "noise_variance" not in constraints.frozen:
                rounding = 1e-13 * matrix.diagonal()
                noise[g] = np.maximum(best, np.maximum(constraints.floor, rounding))
        return type(self)(coefficients, noise, self.graph, self.limit)

    def _proposals(self, g: int, matrix: Array, floor: Array) -> list[Array]:
        """Return coefficients for the present parents, and for newly chosen ones."""
        floored, graphs = floor_matrices(matrix[None], floor), [self.edges[g]]
        if self.graph is None:
            chosen, _ = kernels.choose_parents(
                correlations(floored), np.ones(1), self.orders[g], self.limit, 0.0
            )
            if (chosen != graphs[0]).any():
                graphs.append(chosen)
        return [regress(floored[0], graph) for graph in graphs]

    def take(self, gaussians: Array) -> Self:
        return type(self)(
            self.coefficients[gaussians], self.noise[gaussians], self.graph, self.limit
        )

    def n_parameters(self, frozen: frozenset[str]) -> int:
        sizes = int(self.edges.sum()), self.noise.size
        return sum(size for name, size in zip(self.names, sizes) if name not in frozen)

    def layout(self, shape: tuple[int, ...]) -> list[tuple[str, Array | None]]:
        return [("noise_variance", None), ("coefficients", np.flatnonzero(self.edges))]

    def gradient(self, counts: Array, second: Array, natural: bool) -> Array:
        """The columns are all residual variances, and then all edges."""
        g, child, parent = np.nonzero(self.edges)
        crossed = self._unmixing @ second
        squares = np.einsum("sgij,gij->sgi", crossed, self._unmixing)
        by_noise = squares / self.noise - counts[..., None]
        by_noise /= np.sqrt(2) if natural else 2 * self.noise
        units = self.noise[g, child]
        if natural:
            units = np.sqrt(units) * np.sqrt(self.variances[g, parent])
        by_edge = crossed[:, g, child, parent] / units
        return np.hstack([by_noise.reshape(len(counts), -1), by_edge])

    def gradient_labels(self, gaussians: list[str], features: list[str]) -> list[str]:
        edges = np.argwhere(self.edges).tolist() if features else []
        return [f"{g}_{feature}" for g in gaussians for feature in features] + [
            f"{gaussians[g]}_{features[i]}_on_{features[j]}" for g, i, j in edges
        ]


def _residual_variances(matrix: Array, coefficients: Array) -> Array:
    unmixing = np.eye(len(matrix)) - coefficients
    return (unmixing @ matrix * unmixing).sum(axis=1)
