"""What follows from the log likelihood of each sample."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin

from .._data import Array, check_weights, refuse_lengths


def mean_score(values: Array, sample_weight: ArrayLike | None) -> float:
    """Average the samples' scores. One of weight zero may be -inf."""
    weights = check_weights(sample_weight, len(values))
    return float(np.average(values[weights > 0], weights=weights[weights > 0]))


class MeanScoreMixin(DensityMixin):
    """`score`, from `score_samples`."""

    def score_samples(self, X: Any) -> Array:
        raise NotImplementedError

    def score(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the mean log likelihood of a sample.

        Parameters
        ----------
        X : n_samples sequences or rows, as in `fit`
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        refuse_lengths(X, y)
        return mean_score(self.score_samples(X), sample_weight)


class LikelihoodMixin(MeanScoreMixin):
    """The mean score and the information criteria."""

    def _n_parameters(self) -> int:
        raise NotImplementedError

    def _n_identified(self, X: Any) -> int:
        """Count the free parameters that data shaped as X can show."""
        return self._n_parameters()

    def _n_frames(self, X: Any) -> int:
        return np.shape(X)[0]

    def aic(self, X: Any) -> float:
        """Compute Akaike's information criterion; lower is better.

        Parameters
        ----------
        X : n_samples sequences for a chain model, or a table (n_samples, n_features)

        Returns
        -------
        float
            -2 log likelihood + 2 n_parameters, not counting frozen or forbidden ones,
            nor transitions if every sequence has one frame.
        """
        return float(-2 * self.score_samples(X).sum() + 2 * self._n_identified(X))

    def bic(self, X: Any) -> float:
        """Compute the Bayesian information criterion; lower is better.

        Parameters
        ----------
        X : n_samples sequences for a chain model, or a table (n_samples, n_features)

        Returns
        -------
        float
            -2 log likelihood + n_parameters log(n_frames), counting as `aic` does.
            Frames that are wholly missing do not count.
        """
        total, n_frames = self.score_samples(X).sum(), self._n_frames(X)
        return float(-2 * total + self._n_identified(X) * np.log(n_frames))
