"""What the estimators of linear factor models share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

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
    check_choice,
    check_distribution,
    check_flag,
    check_integer,
    check_names,
    check_parameter,
    check_real,
    check_verbose,
    check_weights,
    labelled,
    make_rng,
    pack_table,
)
from .._emissions import LowRank
from .._training import (
    Constraints,
    Fit,
    ParameterMap,
    Tolerance,
    check_tol,
    parallel_map,
    run_em,
    summarize,
)
from ._model import FactorModel, GaussianFactors, Posterior
from ._rotation import ROTATIONS

M = TypeVar("M", bound=FactorModel)


class BaseFactorModel(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    LikelihoodMixin,
    BaseEstimator,
    ABC,
):
    """Fitting and inference. The model is rebuilt from the fitted attributes on use."""

    _sample_size: ClassVar[int] = 256
    # The model's name for each array that `init` and `frozen` can name.
    _names: ClassVar[dict[str, str]] = {name: name for name in FactorModel.fields}

    # The values are for models that were stored without them.
    init: Any = "auto"
    frozen: Any = None
    max_iter: int
    tol: Tolerance
    variance_floor: float
    random_state: Any
    verbose: int
    n_features_in_: int

    @abstractmethod
    def _fit(self, data: Sequences, constraints: Constraints) -> Fit[Any]:
        """Check the subclass's own settings, train, and set its attributes."""

    @abstractmethod
    def _store(self, model: Any) -> None:
        """Set the attributes, and keep the factors as the model has them."""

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
        check_tol(self.tol)
        fraction = check_real(self.variance_floor, "variance_floor")
        check_verbose(self.verbose)
        if self.random_state is not None:
            make_rng(self.random_state)
        data = self._pack(X, reset=True)
        data = replace(data, weights=check_weights(sample_weight, len(data)))
        data = replace(data.take(data.weights > 0), whole=None)
        summary = summarize(data, self._sample_size)
        # Under the second bound, rounding would swamp the likelihood's gains.
        floor = np.maximum(fraction * summary.scale**2, 1e-10 * summary.std**2)
        one_row = min(1.0, data.weights.min())
        fit = self._fit(data, Constraints(self._frozen(), one_row, floor, summary))
        self.history_ = np.array(fit.history)
        self.n_iter_ = len(fit.history)
        self.converged_ = bool(fit.converged)
        if not fit.converged:
            warn_not_converged(self, "row")
        return self

    def _frozen(self) -> frozenset[str]:
        chosen = check_names(self.frozen, "frozen", self._names)
        return frozenset(self._names[name] for name in chosen)

    def _given(self) -> dict[str, Any]:
        if isinstance(self.init, Mapping):
            check_names(list(self.init), "init", self._names)
            return dict(self.init)
        check_choice(self.init, "init, unless it is a dict,", ["auto"])
        return {}

    def _with(self, model: M, arrays: Mapping[str, Any]) -> M:
        """Put checked arrays, by their public names, in place of the model's own."""
        for name, value in arrays.items():
            field = model.fields[self._names[name]]
            shape = getattr(model, field).shape
            if name == "source_weights":
                value = check_distribution(value, name, shape)
            elif field == "noise" and model.spherical:
                value = np.full(shape, check_parameter(value, name, ()))
            value = check_parameter(value, name, shape)
            if ("variance" in name or "weights" in name) and (value <= 0).any():
                raise ValueError(f"{name} must be positive.")
            change: dict[str, Any] = {field: value}
            model = replace(model, **change)
        return model

    def _adopt(self, blank: FactorModel, arrays: Mapping[str, Any]) -> Self:
        """Become fitted, with arrays of the shapes that `blank` has."""
        self.n_features_in_ = len(blank.mean)
        self._store(self._with(blank, arrays))
        self.history_, self.n_iter_, self.converged_ = np.zeros(0), 0, False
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
            build=model.with_arrays,
            progress=label,
        )

    def _check_rank(self, value: Any, name: str, minimum: int) -> int:
        if check_integer(value, name, minimum) > self.n_features_in_:
            raise ValueError(
                f"{name}={value} is more than n_features={self.n_features_in_}."
            )
        return int(value)

    def _gather(
        self, data: Sequences, read: Callable[[Posterior], Array], scored: bool = True
    ) -> Array:
        """Return what `read` takes from the posteriors, in the order of the rows."""
        model = self._model()

        def of_block(block: Sequences) -> Array:
            rows, values = zip(*((p.rows, read(p)) for p in model.infer(block, scored)))
            if not block.has_missing:
                return np.concatenate(values)
            order = np.argsort(np.concatenate(rows), kind="stable")
            return np.concatenate(values).take(order, axis=0)

        return np.concatenate(parallel_map(of_block, data.blocks(model.width)))

    def _means(self, data: Sequences) -> Array:
        return self._gather(data, lambda posterior: posterior.means, scored=False)

    def _filled(self, data: Sequences) -> Array:
        """Return the rows with no gaps. They may be the caller's memory."""
        if not data.has_missing:
            return data.frames
        model = self._model()
        expected = self._means(data) @ model.loadings + model.mean
        return np.where(np.isnan(data.frames), expected, data.frames)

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
        return self._means(self._pack(X, reset=False)) @ self._readout()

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

    @labelled("feature")
    def impute(self, X: ArrayLike) -> Array:
        """Replace each NaN by its expectation, given the rest of its row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            After `set_output`, a DataFrame with the columns and index of X.
        """
        return self._filled(self._pack(X, reset=False)).copy()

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
        loadings = np.sqrt(model.prior[1])[:, None] * model.loadings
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


class BaseGaussianFactors(BaseFactorModel):
    """Factor models whose rows are Gaussian."""

    rotation: str | None
    kaiser: bool = False  # For models that were stored without it.

    def _check_rotation(self, frozen: frozenset[str]) -> None:
        check_flag(self.kaiser, "kaiser")
        if self.rotation is not None:
            check_choice(self.rotation, "rotation, unless it is None,", ROTATIONS)
            if "components" in frozen:
                raise ValueError(
                    "Frozen loadings cannot be rotated; set rotation=None."
                )

    def _n_parameters(self) -> int:
        frozen = self._frozen()
        n_means = self.n_features_in_ * ("mean" not in frozen)
        return n_means + self._covariance().n_parameters(frozen)

    def _parameter_map(self) -> ParameterMap:
        model, root = self._model(), self._readout()
        (name,) = (name for name, own in self._names.items() if own == "components")
        arrays = model.mean, getattr(self, f"{name}_"), model.noise
        public = GaussianFactors(*arrays, model.spherical, root, name)
        frozen = frozenset(check_names(self.frozen, "frozen", self._names))
        return ParameterMap(public, public.with_arrays, frozen)


def blank_model(loadings: Any, name: str, spherical: bool = False) -> FactorModel:
    """Return a model with these loadings, and other arrays of the right shapes."""
    loadings = check_parameter(loadings, name)
    if loadings.ndim != 2 or not 0 < len(loadings) <= loadings.shape[1]:
        raise ValueError(
            f"{name} must have shape (n_components, n_features), with no more "
            f"components than features, not {loadings.shape}."
        )
    size = loadings.shape[1]
    return FactorModel(np.zeros(size), loadings, np.ones(size), spherical)
