"""Gaussians: one in each state, a mixture in each, or a pool that the states share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Sequences, check_distribution, check_integer, check_parameter
from .._emissions import (
    Emission,
    Gaussians,
    Mixture,
    SharedPool,
    checked_gaussians,
    covariance_structure,
    flat_gaussians,
)
from .._models import gaussians_around, gaussians_by_clustering
from .._training import Constraints
from ._part import EmissionPart


class GaussianPart(EmissionPart):
    """What follows from having a `covariance_type`."""

    covariance_type: Any

    @property
    def has_variances(self) -> bool:
        return True

    @property
    def _structure(self) -> Any:
        return covariance_structure(self.covariance_type)[0]

    def name_groups(self) -> dict[str, tuple[str, ...]]:
        return {"covariances": self._structure.names}

    def state_axes(self) -> dict[str, tuple[int, ...]]:
        shared = (*self._structure.shared_names, "feature_means", "feature_variances")
        return {name: (0,) for name in self.array_names() if name not in shared}


class Gaussian(GaussianPart):
    """A Gaussian in each state, or a mixture of them.

    Parameters
    ----------
    covariance_type : str or structure object, default="diag"
        As in `skgm.sequence.GaussianHMM`.
    n_mix : int, default=1
        Number of Gaussians in each state.

    Attributes
    ----------
    means_ : ndarray of shape (n_states, n_features), or (n_states, n_mix, n_features)
    covariances_ : ndarray
        Shaped as in `GaussianHMM`, or as in `GMMHMM` if `n_mix` is above 1.
    weights_ : ndarray of shape (n_states, n_mix)
        Only if `n_mix` is above 1.

    See Also
    --------
    StudentT : For heavy tails.
    GaussianPool : Gaussians that the states share.

    References
    ----------
    .. [1] L. R. Rabiner and B.-H. Juang, "Fundamentals of Speech Recognition", Prentice
       Hall, 1993.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import Gaussian
    >>> from skgm.sequence import HMM
    >>> X = np.random.default_rng(0).normal(size=(4, 50, 3))
    >>> HMM(2, Gaussian("full"), topology="left-right").fit(X).covariances_.shape
    (2, 3, 3)
    """

    def __init__(self, covariance_type: Any = "diag", n_mix: int = 1) -> None:
        self.covariance_type = covariance_type
        self.n_mix = n_mix

    @property
    def n_gaussians(self) -> int:
        return check_integer(self.n_mix, "n_mix")

    @property
    def _is_mixed(self) -> bool:
        return self.n_gaussians > 1

    def array_names(self) -> tuple[str, ...]:
        names = "means", *self._structure.names
        return ("weights", *names) if self._is_mixed else names

    def locating_names(self) -> tuple[str, ...]:
        return ("means",)

    def build(self, arrays: Mapping[str, Any]) -> Emission:
        mixes = (self.n_gaussians,) if self._is_mixed else ()
        shape = self.n_states_, *mixes, self.n_features_in_
        gaussians = checked_gaussians(arrays, shape, self.covariance_type)
        return Mixture.over(gaussians, arrays["weights"]) if mixes else gaussians

    def build_flat(
        self,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Emission:
        mixes = (self.n_gaussians if "means" in given else 1,) * self._is_mixed
        flat = flat_gaussians(
            (self.n_states_, *mixes), self.covariance_type, constraints
        )
        return Mixture.over(flat) if mixes else flat


class GaussianMixtures(Gaussian):
    """The emission of a `GMMHMM`, which has the axis of `n_mix` even if that is 1."""

    @property
    def _is_mixed(self) -> bool:
        return self.n_gaussians > 0


class GaussianPool(GaussianPart):
    """One pool of Gaussians, which each state mixes with weights of its own.

    Parameters
    ----------
    n_components : int, default=8
        Number of Gaussians in the pool.
    covariance_type : str or structure object, default="diag"
        As in `skgm.sequence.GaussianHMM`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_states, n_components)
    means_ : ndarray of shape (n_components, n_features)
    covariances_ : ndarray
        Shaped as in `skgm.mixture.GaussianMixture`.

    See Also
    --------
    skgm.sequence.SemiContinuousHMM : This emission on a Markov chain.

    References
    ----------
    .. [1] L. R. Rabiner and B.-H. Juang, "Fundamentals of Speech Recognition", Prentice
       Hall, 1993.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import GaussianPool
    >>> from skgm.sequence import HMM
    >>> X = np.random.default_rng(0).normal(size=(4, 50, 3))
    >>> HMM(3, GaussianPool(2), topology="left-right", tol=0.01).fit(X).weights_.shape
    (3, 2)
    """

    def __init__(self, n_components: int = 8, covariance_type: Any = "diag") -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type

    def array_names(self) -> tuple[str, ...]:
        check_integer(self.n_components, "n_components")
        return "weights", "means", *self._structure.names

    def state_axes(self) -> dict[str, tuple[int, ...]]:
        return {"weights": (0,)}

    def locating_names(self) -> tuple[str, ...]:
        return "weights", "means"

    def build(self, arrays: Mapping[str, Any]) -> SharedPool:
        size = self.n_components
        pool = checked_gaussians(
            arrays, (size, self.n_features_in_), self.covariance_type
        )
        weights = check_distribution(
            arrays["weights"], "weights", (self.n_states_, size)
        )
        return SharedPool(weights, pool)

    def build_flat(
        self,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> SharedPool:
        summary = constraints.summary
        size = self.n_components
        kind = self.covariance_type
        assert summary is not None
        rows = Sequences.from_rows(summary.sample, True)
        rows = replace(rows, weights=summary.sample_weights)
        pool: Gaussians
        if "means" in given:
            means = check_parameter(
                given["means"], "means", (size, self.n_features_in_)
            )
            held = replace(constraints, frozen=frozenset({"means"}))
            pool, counts = gaussians_around(rows, means, kind, held)
        else:
            pool, counts = gaussians_by_clustering(
                rows, size, "kmeans", True, kind, constraints, rng
            )
        weights = 0.99 * counts / counts.sum() + 0.01 / size
        return SharedPool(np.tile(weights, (self.n_states_, 1)), pool)
