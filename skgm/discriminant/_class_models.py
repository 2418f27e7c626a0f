"""One density for each class: what generative classifiers and score spaces share."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import (
    Tags,
    _safe_indexing,
)

from .._base import Engine, copy_input_attributes, copy_input_tags, for_rows, routed
from .._data import (
    Array,
    Labels,
    Sequences,
    as_samples,
    check_labels,
    check_n_jobs,
)
from .._training import CollapseWarning, quiet, run_jobs, threads
from ._mmi import MMI, check_criterion, train_mmi


def _for_classes(estimator: Any, data: Callable[[], Any], weights: Array) -> Any:
    """Let a model, bare or wrapped, settle what its classes must share.

    `data` is called only if there is such a model, since it may fit transformers.
    """
    if isinstance(estimator, FrozenEstimator):
        return estimator
    if Engine(estimator).settles_classes:
        return Engine(estimator).for_classes(data(), weights)
    if isinstance(estimator, Pipeline):
        (name, inner), front, given = estimator.steps[-1], estimator[:-1], data
        if len(front):
            data = lambda: clone(front).fit_transform(given())  # noqa: E731
    elif hasattr(estimator, "get_params") and hasattr(estimator, "estimator"):
        name, inner = "estimator", estimator.estimator
    else:
        return estimator
    shared = _for_classes(inner, data, weights)
    if shared is inner:
        return estimator
    return clone(estimator).set_params(**{name: shared})


class BaseClassModels(MetaEstimatorMixin, BaseEstimator):
    """Fits `estimators_`, a clone of `estimator` for each of `classes_`."""

    estimator: Any
    criterion: Any
    n_jobs: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = copy_input_tags(self.estimator, super().__sklearn_tags__())
        tags.target_tags.required = True
        return tags

    @threads()
    def _fit_native(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Sequences, Labels]:
        """Pack X once, so that errors give a sequence's place in all of it."""
        template = clone(self.estimator)
        data = Engine(template).load(X, reset=True)
        labels = check_labels(y, sample_weight, len(data))
        weighted = replace(data, weights=labels.weights)
        settings = check_criterion(self.criterion)
        self._fit_each(
            labels, lambda chosen: Engine(deepcopy(template)).fit(weighted.take(chosen))
        )
        self.__dict__.pop("history_", None)
        if settings is not None:
            self._discriminate(weighted, labels, settings)
        return data, labels

    def _log_priors(self, labels: Labels) -> Array:
        return np.log(labels.totals / labels.totals.sum())

    def _discriminate(self, data: Sequences, labels: Labels, settings: MMI) -> None:
        used = labels.codes >= 0
        constraints = [
            Engine(e).constraints(data.take(labels.codes == k))
            for k, e in enumerate(self.estimators_)
        ]
        models, history = train_mmi(
            [Engine(estimator).model() for estimator in self.estimators_],
            constraints,
            data.take(used),
            labels.codes[used],
            self._log_priors(labels),
            settings,
        )
        for estimator, model in zip(self.estimators_, models):
            Engine(estimator).set_arrays(model.arrays())
        self.history_ = np.array(history)

    def _fit_foreign(
        self, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]
    ) -> Labels:
        if isinstance(self.estimator, FrozenEstimator):
            raise TypeError(
                "estimator is fitted to each class, so it cannot be a FrozenEstimator."
            )
        X, n_samples = as_samples(X)
        labels = check_labels(y, sample_weight, n_samples)
        if sample_weight is not None:
            params = params | {"sample_weight": labels.weights}
        extra = routed(self, {"estimator": self.estimator}, params)["estimator"]
        template = _for_classes(self.estimator, lambda: X, labels.weights)

        def fit(chosen: Array) -> Any:
            estimator, rows = clone(template), np.flatnonzero(chosen)
            estimator.fit(_safe_indexing(X, rows), **for_rows(extra, n_samples, rows))
            return estimator

        self._fit_each(labels, fit)
        return labels

    def _fit_each(self, labels: Labels, fit: Any) -> None:
        check_n_jobs(self.n_jobs)
        masks = (labels.codes == k for k in range(len(labels.classes)))
        # Classes are told apart by their scores, whatever their models' criteria.
        with quiet(CollapseWarning):
            self.estimators_ = run_jobs(fit, masks, self.n_jobs)
        self.classes_ = labels.classes
        copy_input_attributes(self.estimators_[0], self)
