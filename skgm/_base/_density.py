"""The base class of density estimators."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin

from .._data import (
    Array,
    check_weights,
    make_rng,
)
from ._em import BaseEM, M
from ._estimator import atomic


class BaseDensity(DensityMixin, BaseEM[M]):
    """The public methods of a density."""

    @atomic
    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Estimate the parameters by expectation-maximisation.

        Parameters
        ----------
        X : n_samples sequences for a chain model, or a table (n_samples, n_features)
            NaN marks a missing entry.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts a sample twice.

        Returns
        -------
        self
        """
        data = self._pack(X, reset=not self._is_warm())
        if sample_weight is not None:
            data = replace(data, weights=check_weights(sample_weight, len(data)))
        return self._fit(data)

    def score_samples(self, X: Any) -> Array:
        """Compute the log likelihood of each sample.

        Parameters
        ----------
        X : n_samples sequences for a chain model, or a table (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            -inf for a sequence that is too short to reach the chain's exit.
        """
        parts = self._map(X, lambda model, block: model.log_likelihoods(block))
        return np.concatenate(
            [np.where(fits, values, -np.inf) for values, fits in parts]
        )

    def score(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the mean log likelihood of a sample.

        Parameters
        ----------
        X : n_samples sequences for a chain model, or a table (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        values = self.score_samples(X)
        weights = check_weights(sample_weight, len(values))
        return float(np.average(values[weights > 0], weights=weights[weights > 0]))

    def aic(self, X: Any) -> float:
        """Compute Akaike's information criterion; lower is better.

        Parameters
        ----------
        X : n_samples sequences for a chain model, or a table (n_samples, n_features)

        Returns
        -------
        float
            -2 log likelihood + 2 n_parameters, not counting frozen or forbidden ones.
        """
        return float(-2 * self.score_samples(X).sum() + 2 * self._n_parameters())

    def bic(self, X: Any) -> float:
        """Compute the Bayesian information criterion; lower is better.

        Parameters
        ----------
        X : n_samples sequences for a chain model, or a table (n_samples, n_features)

        Returns
        -------
        float
            -2 log likelihood + n_parameters log(n_frames), counting as `aic` does.
        """
        total = self.score_samples(X).sum()
        n_frames = self._pack(X, reset=False).n_frames
        return float(-2 * total + self._n_parameters() * np.log(n_frames))

    def _n_parameters(self) -> int:
        return self._model().n_parameters(self._frozen())

    def _rng(self, random_state: Any) -> np.random.Generator:
        return make_rng(self.random_state if random_state is None else random_state)
