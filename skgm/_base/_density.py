"""The base class of density estimators: from parameters to a model, and back."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data import (
    Array,
    Sequences,
    check_choice,
    check_flag,
    check_integer,
    check_names,
    check_real,
    check_weights,
    make_rng,
    pack_table,
)
from .._models import Model
from .._training import Fit, Rules, collect, parallel_map, run_em, threads
from ._estimator import atomic

M = TypeVar("M", bound=Model)


class BaseDensity(DensityMixin, BaseEstimator, ABC, Generic[M]):
    """Fitting and scoring for any `Model`.

    The fitted attributes are the whole state; the model is rebuilt from them on use.
    """

    _init_methods: ClassVar[tuple[str, ...]]

    init: Any
    frozen: Any
    max_iter: int
    tol: float
    n_init: int
    warm_start: bool
    random_state: Any
    n_jobs: int | None
    verbose: int

    # What a subclass defines

    @abstractmethod
    def _parameter_names(self) -> tuple[str, ...]:
        """Check the subclass's own settings, and name the model's arrays."""

    @abstractmethod
    def _build(self, arrays: Mapping[str, Any]) -> M:
        """Validate the arrays and make the model."""

    @abstractmethod
    def _start(
        self,
        data: Sequences,
        rules: Rules,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        """Return the starting arrays. Those in `given` will replace their namesakes."""

    def _rules(self, data: Sequences, rules: Rules) -> Rules:
        """Add what the M-step needs to know of the data."""
        return rules

    def _report(self, fit: Fit[M], data: Sequences, rules: Rules) -> None:
        """Set further fitted attributes."""

    def _pack(self, X: Any, *, reset: bool) -> Sequences:
        return pack_table(self, X, reset=reset)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    # Fitting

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
        return self._fit(replace(data, weights=check_weights(sample_weight, len(data))))

    def _is_warm(self) -> bool:
        return check_flag(self.warm_start, "warm_start") and hasattr(self, "history_")

    @threads()
    def _fit(self, data: Sequences) -> Self:
        names = self._parameter_names()
        given = self._given(names)
        max_iter = check_integer(self.max_iter, "max_iter", 0)
        tol = check_real(self.tol, "tol")
        n_init = check_integer(self.n_init, "n_init")
        if self.n_jobs is not None:
            check_integer(self.n_jobs, "n_jobs", -(2**31))
        if not isinstance(self.verbose, bool):
            check_integer(self.verbose, "verbose", 0)
        data = data.take(data.weights > 0)
        frozen = frozenset(check_names(self.frozen, "frozen", names))
        rules = self._rules(data, Rules(frozen, min(1.0, data.weights.min())))
        if self._is_warm():
            given, n_init = self._arrays(), 1

        def train(restart: int, rng: np.random.Generator) -> tuple[float, Fit[M]]:
            with threads():
                model = self._build(
                    {**self._start(data, rules, given, restart, rng), **given}
                )
                label = type(self).__name__ if self.verbose else None
                fit = run_em(
                    model, data, rules, max_iter=max_iter, tol=tol, progress=label
                )
                if n_init == 1:
                    return 0.0, fit
                return collect(fit.model, data)["log_likelihood"][0], fit

        rngs = make_rng(self.random_state).spawn(n_init)
        runs = Parallel(self.n_jobs if n_init > 1 else 1, prefer="threads")(
            delayed(train)(restart, rng) for restart, rng in enumerate(rngs)
        )
        fit = max(runs, key=lambda run: run[0])[1]
        self._store(fit)
        self._report(fit, data, rules)
        if max_iter and not fit.converged:
            warnings.warn(
                f"{type(self).__name__} ran max_iter={max_iter} iterations without its "
                f"gain a frame falling under tol={tol:g}.",
                ConvergenceWarning,
                stacklevel=5,
            )
        return self

    def _given(self, names: tuple[str, ...]) -> dict[str, Any]:
        if isinstance(self.init, Mapping):
            check_names(list(self.init), "init", names)
            return dict(self.init)
        check_choice(self.init, "init, unless it is a dict,", self._init_methods)
        return {}

    def _store(self, fit: Fit[M]) -> None:
        # An earlier fit, of another structure, may have left other attributes.
        for name in vars(self).keys() - {"n_features_in_", "feature_names_in_"}:
            if name.endswith("_") and not name.startswith("_"):
                delattr(self, name)
        for name, array in fit.model.arrays().items():
            setattr(self, f"{name}_", array)
        self.history_ = np.array(fit.history)
        self.n_iter_ = len(fit.history)
        self.converged_ = bool(fit.converged)

    def _adopt(self, arrays: Mapping[str, Any], n_features: int) -> Self:
        """Become fitted, with the given arrays."""
        self.n_features_in_ = n_features
        names = self._parameter_names()
        check_names(list(arrays), "from_params", names)
        if lacking := [name for name in names if name not in arrays]:
            raise TypeError(f"from_params also needs {lacking}.")
        self._store(Fit(self._build(arrays), [], False, None))
        return self

    # Using the model

    def _arrays(self) -> dict[str, Any]:
        return {name: getattr(self, f"{name}_") for name in self._parameter_names()}

    def _model(self) -> M:
        check_is_fitted(self)
        return self._build(self._arrays())

    def _map(self, X: Any, function: Callable[[M, Sequences], Any]) -> list[Any]:
        """Apply function(model, block) to each block of X."""
        model = self._model()
        blocks = self._pack(X, reset=False).blocks(model.width)
        return parallel_map(lambda block: function(model, block), blocks)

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
        frozen = check_names(self.frozen, "frozen", self._parameter_names())
        return self._model().n_parameters(frozenset(frozen))

    def _rng(self, random_state: Any) -> np.random.Generator:
        return make_rng(self.random_state if random_state is None else random_state)
