"""Conventions that every estimator follows."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._data import (
    FrameOutputMixin,
    Sequences,
    is_bag,
    map_bag,
    map_partitions,
    map_rows,
    pack_sequences,
)
from .._training import warn_user

F = TypeVar("F", bound=Callable[..., Any])


def atomic(fit: F) -> F:
    """Put the estimator back as it was if `fit` fails or is interrupted.

    `fit` must rebind attributes, and not write into their values.
    """

    @wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = self.__dict__.copy()
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(F, guarded)


def by_partition(method: F) -> F:
    """Make a method with one result a sequence map a Dask bag to a lazy bag."""

    @wraps(method)
    def mapped(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_bag(X):
            return method(self, X, *args, **kwargs)
        check_is_fitted(self)
        name = method.__name__
        return map_bag(X, lambda part: getattr(self, name)(part, *args, **kwargs))

    return cast(F, mapped)


def decodes_bags(method: F) -> F:
    """Make `decode` map a Dask bag to an array of scores and a lazy bag of paths."""

    @wraps(method)
    def mapped(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_bag(X):
            return method(self, X, *args, **kwargs)
        check_is_fitted(self)
        return (
            map_rows(X, lambda part: self.decode(part, *args, **kwargs)[0]),
            map_bag(X, lambda part: self.decode(part, *args, **kwargs)[1]),
        )

    return cast(F, mapped)


def forecasts_bags(method: F) -> F:
    """Make `forecast` run on the partitions of a Dask bag, and fetch the results."""

    @wraps(method)
    def mapped(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_bag(X):
            return method(self, X, *args, **kwargs)
        check_is_fitted(self)
        inputs = kwargs.pop("inputs", None)

        def forecast(part: Any, own: Any) -> Any:
            extra = {} if own is None else {"inputs": own}
            return self.forecast(part, *args, **kwargs, **extra)

        parts = map_partitions(X, forecast, inputs)
        if isinstance(parts[0], tuple):
            return tuple(map(np.concatenate, zip(*parts)))
        return np.concatenate(parts)

    return cast(F, mapped)


def copy_input_attributes(source: Any, target: Any) -> None:
    for name in ("n_features_in_", "feature_names_in_"):
        vars(target).pop(name, None)
        if hasattr(source, name):
            setattr(target, name, getattr(source, name))


def copy_input_tags(source: Any, tags: Tags) -> Tags:
    """Make `tags` accept the input that `source` does, if that is an estimator."""
    if hasattr(source, "__sklearn_tags__"):
        tags.input_tags = deepcopy(get_tags(source).input_tags)
    return tags


class SequenceInputMixin(FrameOutputMixin):
    """For estimators whose samples are sequences, in which NaN means missing."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        return tags

    def _pack(self, X: Any, *, reset: bool) -> Sequences:
        return pack_sequences(self, X, reset=reset)


def warn_not_converged(estimator: Any, unit: str) -> None:
    """Say that `max_iter` ran out. `tol` is on the gain for each `unit` of data."""
    goal = "reaching its optimum"
    if estimator.tol != "auto":
        goal = f"its gain a {unit} falling under tol={estimator.tol:g}"
    warn_user(
        f"{type(estimator).__name__} ran max_iter={estimator.max_iter} iterations "
        f"without {goal}.",
        ConvergenceWarning,
    )
