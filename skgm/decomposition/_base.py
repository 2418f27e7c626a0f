"""What the estimators of linear factor models share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from .._base import LikelihoodMixin, atomic, warn_not_converged
from .._data import (
    Array,
    Sequences,
    check_integer,
    check_real,
    check_verbose,
    check_weights,
    make_rng,
    pack_table,
)
from .._emissions import LowRank
from .._training import Constraints, Fit, parallel_map, run_em, summarize
from ._model import FactorModel, Posterior


class BaseFactorModel(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    LikelihoodMixin,
    BaseEstimator,
    ABC,
):
    """Fitting and inference. The model is rebuilt from the fitted attributes on use."""

    _sample_size: ClassVar[int] = 256

    max_iter: int
    tol: float
    variance_floor: float
    random_state: Any
    verbose: int
    n_features_in_: int

    @abstractmethod
    def _fit(self, data: Sequences, constraints: Constraints) -> Fit[Any]:
        """Check the subclass's own settings, train, and set its attributes."""

    @abstractmethod
    def _model(self) -> FactorModel:
        """Build the model."""

    @abstractmethod
    def _readout(self) -> Array:
        """Return the matrix that maps the model's hidden variables to the factors."""

    @abstractmethod
    def _n_parameters(self) -> int:
        """Count the free parameters."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return self._readout().shape[1]

    def _pack(self, X: Any, *, reset: bool) -> Sequences:
        if not reset:
            check_is_fitted(self)
        return pack_table(self, X, reset=reset)

    @atomic
    def fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Estimate the parameters by maximum likelihood.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            NaN marks a missing entry.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts a sample twice.

        Returns
        -------
        self
        """
        check_integer(self.max_iter, "max_iter")
        check_real(self.tol, "tol")
        share = check_real(self.variance_floor, "variance_floor")
        check_verbose(self.verbose)
        if self.random_state is not None:
            make_rng(self.random_state)
        data = self._pack(X, reset=True)
        data = replace(data, weights=check_weights(sample_weight, len(data)))
        data = replace(data.take(data.weights > 0), whole=None)
        summary = summarize(data, self._sample_size)
        # Under the second bound, rounding would swamp the likelihood's gains.
        floor = np.maximum(share * summary.scale**2, 1e-10 * summary.std**2)
        fit = self._fit(
            data, Constraints(frozenset(), min(1.0, data.weights.min()), floor, summary)
        )
        self.history_ = np.array(fit.history)
        self.n_iter_ = len(fit.history)
        self.converged_ = bool(fit.converged)
        if not fit.converged:
            warn_not_converged(self, "row", stacklevel=3)
        return self

    def _run_em(
        self, model: FactorModel, data: Sequences, constraints: Constraints
    ) -> Fit[Any]:
        label = type(self).__name__ if self.verbose else None
        return run_em(
            model,
            data,
            constraints,
            max_iter=self.max_iter,
            tol=self.tol,
            progress=label,
        )

    def _check_rank(self, value: Any, name: str, minimum: int) -> int:
        if check_integer(value, name, minimum) > self.n_features_in_:
            raise ValueError(
                f"{name}={value} is more than n_features={self.n_features_in_}."
            )
        return int(value)

    def _gather(self, data: Sequences, read: Callable[[Posterior], Array]) -> Array:
        """Return what `read` takes from the posteriors, in the order of the rows."""
        model = self._model()

        def of_block(block: Sequences) -> Array:
            rows, values = zip(*((p.rows, read(p)) for p in model.infer(block)))
            return np.concatenate(values)[np.argsort(np.concatenate(rows))]

        return np.concatenate(parallel_map(of_block, data.blocks(model.width)))

    def score_samples(self, X: ArrayLike) -> Array:
        """Compute the log likelihood of each row's observed entries.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._gather(self._pack(X, reset=False), lambda p: p.log_likelihoods)

    def transform(self, X: ArrayLike) -> Array:
        """Compute the posterior means of the factors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        means = self._gather(self._pack(X, reset=False), lambda p: p.means)
        return means @ self._readout()

    def posterior(self, X: ArrayLike) -> tuple[Array, Array]:
        """Compute the posterior moments of the factors, whose prior variances are 1.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        means : ndarray of shape (n_samples, n_components)
        covariances : ndarray of shape (n_samples, n_components, n_components)
        """
        data, readout = self._pack(X, reset=False), self._readout()
        moments = self._gather(
            data, lambda p: np.hstack([p.means[:, None], readout.T @ p.covariances])
        )
        return moments[:, 0] @ readout, moments[:, 1:] @ readout

    def impute(self, X: ArrayLike) -> Array:
        """Replace each NaN by its expectation, given the rest of its row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        data = self._pack(X, reset=False)
        if not data.has_missing:
            return data.frames.copy()
        model = self._model()
        expected = self._gather(data, lambda p: p.means) @ model.loadings + model.mean
        return np.where(np.isnan(data.frames), expected, data.frames)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Map the output of `transform` back to rows without noise.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        factors, mixing = check_array(X, ensure_min_features=0), self._mixing()
        if factors.shape[1] != len(mixing):
            raise ValueError(
                f"X has {factors.shape[1]} columns, but the model has "
                f"{len(mixing)} components."
            )
        return factors @ mixing + self._model().mean

    def _mixing(self) -> Array:
        return np.linalg.pinv(self._readout()) @ self._model().loadings

    def sample(
        self, n_samples: int = 1, *, random_state: Any = None
    ) -> tuple[Array, Array]:
        """Draw independent rows.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState, Generator or None, default=None
            None uses the estimator's.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
        factors : ndarray of shape (n_samples, n_components)
        """
        check_is_fitted(self)
        model = self._model()
        rng = make_rng(self.random_state if random_state is None else random_state)
        hidden = model.draw_factors(check_integer(n_samples, "n_samples"), rng)
        rows = rng.normal(model.mean + hidden @ model.loadings, np.sqrt(model.noise))
        return rows, hidden @ self._readout()

    def _covariance(self) -> LowRank:
        check_is_fitted(self)
        model = self._model()
        log_priors, means, variances = model.prior
        stds = np.sqrt(np.exp(log_priors) @ (variances + means**2))
        loadings = stds[:, None] * model.loadings
        return LowRank(loadings[None], model.noise[None], model.spherical)

    def get_covariance(self) -> Array:
        """Compute the covariance of a row under the model.

        Returns
        -------
        ndarray of shape (n_features, n_features)
        """
        return self._covariance().dense()[0]

    def get_precision(self) -> Array:
        """Compute the inverse of `get_covariance`.

        Returns
        -------
        ndarray of shape (n_features, n_features)
        """
        return self._covariance().precisions[0]
