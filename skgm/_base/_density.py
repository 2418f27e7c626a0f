"""The base class of density estimators."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import get_tags

from .._data import (
    Array,
    Sequences,
    check_real,
    check_weights,
    is_bag,
    labelled,
    make_rng,
    map_rows,
)
from .._training import Constraints, Fit, ParameterMap, blend, collect
from ._em import BaseEM, M
from ._estimator import atomic, by_partition
from ._likelihood import LikelihoodMixin


class BaseDensity(LikelihoodMixin, BaseEM[M]):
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
        return self._fit(self._weighted(X, sample_weight, reset=not self._is_warm()))

    def _report(self, fit: Fit[M], data: Sequences, constraints: Constraints) -> None:
        self.n_frames_seen_ = data.total_weight
        if len(constraints.floor):
            self.floor_ = constraints.floor

    @atomic
    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        decay: float = 0.7,
    ) -> Self:
        """Learn from one more batch, by stepwise EM. The first batch gets `fit`.

        Parameters
        ----------
        X : n_samples sequences for a chain model, or a table (n_samples, n_features)
        y : array-like of shape (n_samples,), default=None
            Passed to `fit` with the first batch, and ignored afterwards.
        sample_weight : array-like of shape (n_samples,), default=None
        decay : float, default=0.7
            The step is (the batch's share of all frames so far) ** decay. 1 weighs
            all frames alike, and smaller values forget the early ones sooner.

        Returns
        -------
        self
        """
        check_real(decay, "decay", maximum=1)
        if not hasattr(self, "history_"):
            return self.fit(X, y, sample_weight)
        return self._step(self._weighted(X, sample_weight, reset=False), decay)

    def _weighted(self, X: Any, sample_weight: Any, *, reset: bool) -> Sequences:
        data = self._load(X, reset=reset)
        if sample_weight is None:
            return data
        return replace(data, weights=check_weights(sample_weight, len(data)))

    def _step(self, data: Sequences, decay: float) -> Self:
        data, model = data.take(data.weights > 0), self._model()
        constraints, size = self._constraints_for(data), data.total_weight
        # One batch may say little of the data's scale, so the first floor stays.
        constraints = replace(
            constraints, floor=getattr(self, "floor_", constraints.floor)
        )
        statistics = collect(model, data)
        batch = {name: value / size for name, value in statistics.items()}
        # A model from given parameters counts as much as its first batch.
        n_seen = getattr(self, "n_frames_seen_", size) + size
        step, new = (size / n_seen) ** decay, model.occupancy(batch)
        old = getattr(self, "state_occupancy_", new)
        old = old / old.sum(axis=-1, keepdims=True)
        past = model.own_statistics(old, batch)
        updated = model.update(blend(past, batch, step, n_seen), constraints)
        self._set_arrays(updated.arrays())
        if hasattr(self, "startprob_"):
            self.state_occupancy_ = ((1 - step) * old + step * new) * n_seen
        if len(constraints.floor):
            self.floor_ = constraints.floor
        self.history_, self.converged_ = statistics["log_likelihood"], False
        self.n_frames_seen_, self.n_iter_ = n_seen, self.n_iter_ + 1
        return self

    @labelled("feature")
    @by_partition
    def impute(self, X: Any) -> Array:
        """Fill each missing entry with its expectation, given its whole sample.

        Parameters
        ----------
        X : n_samples sequences for a chain model, or a table (n_samples, n_features)

        Returns
        -------
        ndarray
            A table for a table, or an object array of sequences.
        """
        if get_tags(self).input_tags.two_d_array:
            return np.concatenate(
                self._map(X, lambda model, block: model.impute(block))
            )
        return self._map_frames(X, lambda model, block: model.impute(block))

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
        if is_bag(X):
            return map_rows(X, self.score_samples)
        parts = self._map(X, lambda model, block: model.log_likelihoods(block))
        return np.concatenate(
            [np.where(fits, values, -np.inf) for values, fits in parts]
        )

    def _n_frames(self, X: Any) -> int:
        return self._load(X, reset=False).n_frames

    def _n_parameters(self) -> int:
        return self._model().n_parameters(self._frozen())

    def _parameter_map(self) -> ParameterMap:
        return ParameterMap(self._model(), self._build, self._frozen())

    def _rng(self, random_state: Any) -> np.random.Generator:
        return make_rng(self.random_state if random_state is None else random_state)


def is_native(estimator: Any) -> bool:
    """Tell whether the engine may stand in for the estimator's public methods."""
    return isinstance(estimator, BaseDensity) and all(
        method.__module__.startswith("skgm.")
        for method in (estimator.fit, estimator.score_samples)
    )
