"""The base class of density estimators."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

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
from .._training import (
    Constraints,
    Fit,
    ParameterMap,
    Reservoir,
    as_sequences,
    blend,
    collect,
    quiet,
    run_em,
    with_batch,
)
from ._em import BaseEM, M
from ._engine import Engine
from ._estimator import atomic, by_partition
from ._likelihood import LikelihoodMixin


class BaseDensity(LikelihoodMixin, BaseEM[M]):
    """The public methods of a density."""

    state_occupancy_: Array
    # Whether `partial_fit` may find that its first batch was too small to start from.
    _searches_again: ClassVar[bool] = False

    reservoir_: Reservoir | None = None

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
        if constraints.floor.any():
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

        An HMM or a mixture that begins in this way keeps 4,000 random frames, as
        `reservoir_`. Each time that the data double it fits those afresh, and takes the
        result if that is clearly better. So the first batches may be small.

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
            self.fit(X, y, sample_weight)
            if self._searches_again and isinstance(self.init, str):
                data = self._weighted(X, sample_weight, reset=False)
                self.reservoir_ = with_batch(None, data.take(data.weights > 0), 0)
            return self
        data = self._next_batch(X, sample_weight)
        before = getattr(self, "n_frames_seen_", 0)
        self._step(data := data.take(data.weights > 0), decay)
        if self.reservoir_ is not None:
            self.reservoir_ = with_batch(self.reservoir_, data, self.n_iter_)
            if np.frexp(self.n_frames_seen_)[1] > np.frexp(before)[1]:
                self._search_again(as_sequences(self.reservoir_))
        return self

    def _next_batch(self, X: Any, sample_weight: Any) -> Sequences:
        return self._weighted(X, sample_weight, reset=False)

    def _search_again(self, sample: Sequences) -> None:
        """Take a fresh fit of the sample, if a few steps do not bring this one near."""
        fresh, constraints = copy(self), self._constraints_for(sample)
        fresh.warm_start = False
        with quiet(UserWarning):
            Engine(fresh).fit(sample)
        own = run_em(self._model(), sample, constraints, max_iter=3, tol=0).history[-1]
        lead = 0.01 * sample.total_weight + 2 * constraints.one_frame
        if fresh.n_iter_ and fresh.history_[-1] > own + lead:
            self._set_arrays(Engine(fresh).arrays())
            if hasattr(fresh, "state_occupancy_"):
                growth = self.n_frames_seen_ / fresh.n_frames_seen_
                self.state_occupancy_ = fresh.state_occupancy_ * growth
            if hasattr(fresh, "floor_"):
                self.floor_ = fresh.floor_

    def _weighted(self, X: Any, sample_weight: Any, *, reset: bool) -> Sequences:
        data = self._load(X, reset=reset)
        if sample_weight is None:
            return data
        return replace(data, weights=check_weights(sample_weight, len(data)))

    def _step(self, data: Sequences, decay: float) -> Self:
        model = self._model()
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
        if constraints.floor.any():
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
            A table for a table, or an object array of sequences. `set_output` makes
            them DataFrames.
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

    def _observed_columns(self) -> Any:
        """Index the columns of the packed frames that the model is a density of."""
        return slice(None)

    def _n_identified(self, X: Any) -> int:
        if self.__sklearn_tags__().input_tags.two_d_array:
            return self._n_parameters()
        is_long = self._load(X, reset=False).lengths.max() > 1
        if is_long or getattr(self, "end", "any") != "any":
            return self._n_parameters()
        free = self._parameter_map()
        moves = sum(p.count(free.frozen) for p in free.parameters if p.is_transition)
        if getattr(self, "start", "free") == "stationary":
            # Single frames show the transitions only through such a start.
            start = vars(self)["startprob_"]
            moves = max(moves - start.size + start[..., 0].size, 0)
        return self._n_parameters() - moves

    def _counted_columns(self) -> Any:
        """Index the columns of which a frame must show one, to count in `bic`."""
        return self._observed_columns()

    def _n_frames(self, X: Any) -> int:
        data, columns = self._load(X, reset=False), self._counted_columns()
        width = data.n_features

        def count(part: Sequences) -> int:
            windows = (window.frames[:, columns] for window in part.windows(width))
            return sum(int((~np.isnan(x).all(axis=1)).sum()) for x in windows)

        return (
            max(data.parts.reduce(count, sum), 1) if data.has_missing else data.n_frames
        )

    def _n_parameters(self) -> int:
        return self._restrictions().count(self._model(), self._frozen())

    def _parameter_map(self) -> ParameterMap:
        restrictions = self._restrictions()
        frozen = self._frozen() - restrictions.names
        return ParameterMap(self._model(), self._build, frozen, restrictions)

    def _rng(self, random_state: Any) -> np.random.Generator:
        return make_rng(self.random_state if random_state is None else random_state)


def is_native(estimator: Any) -> bool:
    """Tell whether the engine may stand in for the estimator's public methods."""
    return isinstance(estimator, BaseDensity) and all(
        method.__module__.startswith("skgm.")
        for method in (estimator.fit, estimator.score_samples)
    )
