"""The base class of estimators trained by EM: from arrays to a model, and back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data import (
    Array,
    Sequences,
    check_choice,
    check_flag,
    check_integer,
    check_n_jobs,
    check_names,
    check_verbose,
    extrapolate,
    is_bag,
    make_rng,
    pack_bag,
    pack_table,
    repad,
)
from .._models import Model, collapses, merit, train_with_gaps
from .._training import (
    CollapseWarning,
    Constraints,
    Fit,
    Restrictions,
    Tolerance,
    check_tol,
    collect,
    finish_restricted,
    parallel_map,
    run_em,
    run_jobs,
    split_masks,
    threads,
    warn_user,
    with_shared,
)
from ._cache import cached
from ._estimator import warn_not_converged

M = TypeVar("M", bound=Model)


class BaseEM(BaseEstimator, ABC, Generic[M]):
    """Fits any `Model` by EM.

    The fitted attributes are the whole state; the model is rebuilt from them on use.
    """

    _init_methods: ClassVar[tuple[str, ...]]
    # The fitted attributes that packing sets, and that so outlast a fit.
    _kept: ClassVar[tuple[str, ...]] = ()

    init: Any
    frozen: Any
    max_iter: int
    tol: Tolerance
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
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        """Return the starting arrays. Those in `given` will replace their namesakes."""

    def _constraints(self, data: Sequences, constraints: Constraints) -> Constraints:
        """Add what the M-step needs to know of the data."""
        return constraints

    def _report(self, fit: Fit[M], data: Sequences, constraints: Constraints) -> None:
        """Set further fitted attributes."""

    def _pack(self, X: Any, *, reset: bool) -> Sequences:
        return pack_table(self, X, reset=reset)

    def _load(self, X: Any, *, reset: bool) -> Sequences:
        """Pack X, which may be a Dask bag, for a caller that reads only `parts`."""
        if is_bag(X) and not self.__sklearn_tags__().input_tags.two_d_array:
            return pack_bag(self, X, reset=reset)
        return self._pack(X, reset=reset)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    # Fitting

    def _is_warm(self) -> bool:
        return check_flag(self.warm_start, "warm_start") and hasattr(self, "history_")

    @threads()
    def _fit(self, data: Sequences) -> Self:
        data = data.take(data.weights > 0)
        fit, constraints = self._train(data)
        self._store(fit)
        self._report(fit, data, constraints)
        if self.max_iter and not fit.converged:
            warn_not_converged(self, "frame")
        if found := [c for c in collapses(fit, constraints) if c.is_at_floor]:
            _, n_frames, mean, _ = max(found, key=lambda collapse: collapse.gain)
            unit = "row" if self.__sklearn_tags__().input_tags.two_d_array else "frame"
            warn_user(
                f"This {type(self).__name__} has {len(found)} component(s) at the "
                f"variance floor, such as one on {n_frames:.0f} {unit}(s) at "
                f"{np.round(mean[:5], 4).tolist()}. Those values may be a real point "
                "mass, but the likelihood, aic and bic then depend on variance_floor. "
                "If they are rounded or coded, raise it or use fewer components.",
                CollapseWarning,
            )
        return self

    def _constraints_for(self, data: Sequences) -> Constraints:
        return self._constraints(
            data, Constraints(self._frozen(), min(1.0, data.weights.min()))
        )

    def _train(self, data: Sequences) -> tuple[Fit[M], Constraints]:
        """Find the best model of samples with positive weights, and store nothing."""
        names = self._parameter_names()
        given = self._given(names)
        max_iter = check_integer(self.max_iter, "max_iter", 0)
        tol = check_tol(self.tol)
        n_init = check_integer(self.n_init, "n_init")
        check_n_jobs(self.n_jobs)
        check_verbose(self.verbose)
        constraints = self._constraints_for(data)
        if self._is_warm():
            given, n_init = self._arrays(), 1
        restrictions = self._restrictions()
        if lacking := sorted(restrictions.masks.keys() - given.keys()):
            raise ValueError(
                f"frozen holds entries of {lacking}, so init must give their values."
            )
        rngs = make_rng(self.random_state).spawn(n_init)

        def improve(model: M, constraints: Constraints) -> Fit[M]:
            fit = run_em(
                model,
                data,
                constraints,
                max_iter=max_iter // 2 if restrictions.names else max_iter,
                tol=tol,
                build=self._build,
                progress=type(self).__name__ if self.verbose else None,
            )
            if not restrictions.names:
                return fit
            return finish_restricted(
                fit, self._build, data, constraints, restrictions, max_iter, tol
            )

        def train(restart: int) -> tuple[float, Fit[M]]:
            with threads():
                model = self._build(
                    {
                        **self._start(data, constraints, given, restart, rngs[restart]),
                        **given,
                    }
                )
                model = with_shared(model, self._build, data, restrictions.shared)
                if data.has_missing and max_iter and getattr(self, "variance_floor", 0):
                    fit = train_with_gaps(improve, model, data, constraints)
                else:
                    fit = improve(model, constraints)
                if n_init == 1:
                    return 0.0, fit
                likelihood = collect(fit.model, data)["log_likelihood"][0]
                objective = likelihood + fit.model.log_prior(constraints)
                return merit(objective, fit, constraints), fit

        runs = run_jobs(train, range(n_init), self.n_jobs if n_init > 1 else 1)
        return max(runs, key=lambda run: run[0])[1], constraints

    def _name_groups(self) -> dict[str, tuple[str, ...]]:
        """Return further names for `frozen`, each with the arrays it stands for."""
        return {}

    def _arrays_named(self, names: Any, setting: str) -> frozenset[str]:
        if names is None or (isinstance(names, tuple) and not names):
            return frozenset()
        groups = self._name_groups() | {
            name: (name,) for name in self._parameter_names()
        }
        chosen = check_names(names, setting, groups)
        return frozenset(name for group in chosen for name in groups[group])

    def _restrictions(self) -> Restrictions:
        masks = split_masks(getattr(self, "frozen", ()))[1]
        return Restrictions(
            {
                name: mask
                for group, mask in masks.items()
                for name in self._arrays_named([group], "frozen")
            }
        )

    def _frozen(self) -> frozenset[str]:
        """Name the arrays that an M-step leaves alone."""
        whole = self._arrays_named(split_masks(self.frozen)[0], "frozen")
        return whole | self._restrictions().names

    def _given(self, names: tuple[str, ...]) -> dict[str, Any]:
        if isinstance(self.init, Mapping):
            check_names(list(self.init), "init", names)
            return dict(self.init)
        check_choice(self.init, "init, unless it is a dict,", self._init_methods)
        return {}

    def _store(self, fit: Fit[M]) -> None:
        # An earlier fit, of another structure, may have left other attributes.
        for name in vars(self).keys() - {
            "n_features_in_",
            "feature_names_in_",
            *self._kept,
        }:
            if name.endswith("_") and not name.startswith("_"):
                delattr(self, name)
        self._set_arrays(fit.model.arrays())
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

    def _set_arrays(self, arrays: Mapping[str, Any]) -> None:
        for name, array in arrays.items():
            setattr(self, f"{name}_", array)

    @cached
    def _model(self) -> M:
        if not hasattr(self, "history_"):
            check_is_fitted(self)
        try:
            return self._build(self._arrays())
        except AttributeError as error:
            if hasattr(self, "history_"):
                raise
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted, and has only some "
                "attributes set. To write a model down, use from_params; to start "
                "training from given values, pass them as a dict in init."
            ) from error

    def _map(self, X: Any, function: Callable[[M, Sequences], Any]) -> list[Any]:
        """Apply function(model, block) to each block of X."""
        return map_blocks(self._model(), self._pack(X, reset=False), function)

    def _takes_inputs(self) -> bool:
        """Tell whether frames have inputs, without which nothing can be expected."""
        return False

    def _map_frames(
        self, X: Any, function: Callable[[M, Sequences], Array], fill: Any = None
    ) -> Array:
        """As `_map`, for a function with a row a frame; return them as sequences."""
        model = self._model()
        return self._frames_of(model, self._pack(X, reset=False), function, fill)

    def _frames_of(
        self,
        model: Any,
        data: Sequences,
        function: Callable[[Any, Sequences], Array],
        fill: Any = None,
    ) -> Array:
        """Padding gets `fill`, as in `repad`, and by default is extrapolated."""

        def run(data: Sequences) -> Array:
            parts = map_blocks(model, data, lambda m, b: b.split(function(m, b)))
            return np.concatenate(parts)

        if fill is None and not self._takes_inputs():
            return extrapolate(data, run)
        return repad(data, run(data), np.nan if fill is None else fill)


def map_blocks(
    model: Any, data: Sequences, function: Callable[[Any, Sequences], Any]
) -> list[Any]:
    return parallel_map(lambda block: function(model, block), data.blocks(model.width))


def best_paths(model: Any, data: Sequences) -> tuple[Array, Array]:
    """Return the scores and paths of `viterbi`. Padding holds the last state."""
    scores, states = zip(*map_blocks(model, data, lambda m, block: m.viterbi(block)))
    paths = data.split(np.concatenate(states))
    return np.concatenate(scores), repad(data, paths, "hold")
