"""What all hidden Markov models share, whatever they emit."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._base import BaseDensity, SequenceInputMixin, atomic, by_partition
from .._chains import MarkovChain, allowed_transitions, uninformed_chain
from .._data import (
    Array,
    Sequences,
    check_choice,
    check_integer,
    check_parameter,
    check_real,
    labelled,
    ragged,
    refuse_lengths,
)
from .._emissions import Emission
from .._models import (
    ChainModel,
    check_paths_exist,
    check_states,
    lean_on_labels,
    order_by_labels,
)
from .._training import Constraints, Fit, collect, summarize, warn
from ._causal import CausalMixin
from ._paths import PathsMixin

# The transition matrix is stored dense: 800 MB at this size.
_MAX_STATES = 10_000
# Means closer than this many deviations are equal, when states are put in order.
_TIE = 1e-3


class BaseHMM(  # type: ignore[call-arg]
    SequenceInputMixin,
    CausalMixin,
    PathsMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    BaseDensity[ChainModel],
    auto_wrap_output_keys=None,
):
    """A Markov chain over the emission that a subclass builds."""

    n_states: int
    topology: Any
    end: str
    transmat_prior: float
    stickiness: float
    emission_prior: float

    @abstractmethod
    def _emission_names(self) -> tuple[str, ...]:
        """Check the emission's settings, and name its arrays."""

    @abstractmethod
    def _build_emission(self, arrays: Mapping[str, Any]) -> Emission:
        """Validate the arrays and make the emission."""

    @abstractmethod
    def _start_states(
        self,
        chain: MarkovChain,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        """Return the emission's starting arrays, and any better ones for the chain."""

    def _parameter_names(self) -> tuple[str, ...]:
        check_integer(self.n_states, "n_states", maximum=_MAX_STATES)
        check_choice(self.end, "end", ("any", "last"))
        return (*MarkovChain.names, *self._emission_names())

    def _constraints_for(self, data: Sequences) -> Constraints:
        constraints = super()._constraints_for(data)
        moves, stays, n_frames = (
            check_real(getattr(self, name), name) * constraints.one_frame
            for name in ("transmat_prior", "stickiness", "emission_prior")
        )
        constraints = replace(constraints, transmat_prior=moves, stickiness=stays)
        if not n_frames:
            return constraints
        # Without a summary the frames are tokens, and the sample can hold them all.
        summary = constraints.summary or summarize(data, data.n_frames)
        weights = summary.sample_weights * (n_frames / summary.sample_weights.sum())
        frames = Sequences.from_rows(summary.sample, data.has_missing)
        return replace(constraints, prior_frames=replace(frames, weights=weights))

    def _build(self, arrays: Mapping[str, Any]) -> ChainModel:
        chain = MarkovChain.from_arrays(arrays, self.n_states)
        if chain.has_exits != (self.end == "last"):
            needs = "all zero" if chain.has_exits else "positive for some state"
            raise ValueError(f"With end={self.end!r}, endprob must be {needs}.")
        return ChainModel(chain, self._build_emission(arrays))

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        mask = allowed_transitions(self.topology, self.n_states)
        mean_length = data.total_weight / data.weights.sum()
        arrays = uninformed_chain(mask, self.end == "last", mean_length).arrays()
        if "transmat" in given:
            transmat = check_parameter(given["transmat"], "transmat", mask.shape)
            if transmat[~mask].any():
                raise ValueError("transmat has transitions that topology forbids.")
            arrays["endprob"] = exits_left_by(transmat, self.end)
        elif "endprob" in given:
            endprob = check_parameter(given["endprob"], "endprob", (self.n_states,))
            sums = arrays["transmat"].sum(axis=1)
            arrays["transmat"] *= ((1 - endprob) / np.where(sums > 0, sums, 1))[:, None]
        chain = MarkovChain.from_arrays(arrays | dict(given), self.n_states)
        held = replace(
            constraints, frozen=(constraints.frozen | given.keys()) & set(chain.names)
        )
        if data.states is None:
            return chain.arrays() | self._start_states(
                chain, data, held, given, restart, rng
            )
        check_paths_exist(chain, data)
        if data.states.min() >= 0:
            # The first M-step overrides this start, so a restart's quick one will do.
            return chain.arrays() | self._start_states(chain, data, held, given, 1, rng)
        blind = replace(data, states=None)
        start = self._start_states(chain, blind, held, given, restart, rng)
        start = chain.arrays() | start | dict(given)
        if self._states_are_interchangeable():
            start = self._permuted(start, order_by_labels(self._build(start), data))
        return lean_on_labels(self._build(start), data, constraints).arrays()

    @atomic
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        states: Any = None,
    ) -> Self:
        """Estimate the parameters by expectation-maximisation.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
            NaN marks a missing entry.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts a sequence twice.
        states : n_samples integer arrays, each of shape (n_frames,), default=None
            Known states. -1 marks an unknown frame, and None a whole sequence.

        Returns
        -------
        self
        """
        refuse_lengths(X, y)
        data = self._weighted(X, sample_weight, reset=not self._is_warm())
        if states is not None:
            self._parameter_names()
            data = replace(data, states=check_states(states, data, self.n_states))
            if self._is_warm() and data.states is not None:
                check_paths_exist(self._model().chain, data)
        return self._fit(data)

    def _fit(self, data: Sequences) -> Self:
        unnamed = not self._is_warm() and getattr(data, "states", None) is None
        super()._fit(data)
        if unnamed and self._states_are_interchangeable():
            order = np.lexsort(self._state_keys()[::-1])
            self._set_arrays(self._permuted(self._arrays(), order))
            self.state_occupancy_ = self.state_occupancy_[order]
        if unvisited := self._unvisited():
            warn_unvisited(self, unvisited, stacklevel=4)
        return self

    def _unvisited(self) -> list[Any]:
        return rarely_visited(self.state_occupancy_)

    def _states_are_interchangeable(self) -> bool:
        """Tell whether no setting distinguishes one state from another."""
        return (
            self.end == "any"
            and not (isinstance(self.init, Mapping) and self.init)
            and bool(allowed_transitions(self.topology, self.n_states).all())
        )

    def _state_keys(self) -> Array:
        """Return rows that rank the states, most significant first."""
        means, variances = self._model().emission.moments()
        largest = variances.max(axis=0)
        keys = np.hstack([means, variances]).T
        # Else rounding, in a feature on which the states agree, would decide.
        ranks = _ranks(keys, _TIE * np.concatenate([np.sqrt(largest), largest]))
        return np.vstack([ranks, keys])

    def _state_axes(self) -> dict[str, int]:
        """Return the axis that runs over states in each emission array that has one."""
        return dict.fromkeys(self._emission_names(), 0)

    def _permuted(self, arrays: Mapping[str, Any], order: Array) -> dict[str, Any]:
        axes = self._state_axes() | dict.fromkeys(MarkovChain.names, 0)
        moved = {
            name: np.take(arrays[name], order, axis) for name, axis in axes.items()
        }
        return {**arrays, **moved, "transmat": moved["transmat"].take(order, axis=1)}

    def _adopt_chain(self, arrays: dict[str, Any], n_features: int) -> Any:
        """Become fitted, with the ending that the arrays imply."""
        if "transmat" in arrays:
            shape = (self.n_states, self.n_states)
            transmat = check_parameter(arrays["transmat"], "transmat", shape)
            if arrays.get("endprob") is None:
                arrays["endprob"] = exits_left_by(transmat, self.end)
            elif check_parameter(arrays["endprob"], "endprob").any():
                self.end = "last"
        return self._adopt(arrays, n_features)

    def _report(
        self, fit: Fit[ChainModel], data: Sequences, constraints: Constraints
    ) -> None:
        statistics = fit.statistics or collect(fit.model, data)
        self.state_occupancy_ = fit.model.chain.occupancy(statistics)
        super()._report(fit, data, constraints)

    @property
    def _n_features_out(self) -> int:
        return len(self.startprob_)

    @labelled("state")
    def decode(self, X: Any) -> tuple[Array, Array]:
        """Find the likeliest state path of each sequence, by the Viterbi algorithm.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples,)
            Of each sequence jointly with its path. A sequence too short to reach the
            chain's exit gets -inf, and the best path that ends anywhere.
        paths : object ndarray of shape (n_samples,)
            Each item has shape (n_frames,).
        """
        return self._best_paths(X)

    @labelled("state")
    @by_partition
    def predict(self, X: Any) -> Array:
        """Find the likeliest state path of each sequence.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames,).
        """
        return self.decode(X)[1]

    @labelled("state")
    @by_partition
    def predict_proba(self, X: Any) -> Array:
        """Compute each frame's state probabilities, given its whole sequence.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_states).
        """
        return self._map_frames(X, lambda model, block: model.posteriors(block))

    @labelled("transform")
    @by_partition
    def transform(self, X: Any) -> Array:
        """Give the posteriors of `predict_proba` as new sequences, NaN on padding.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_states).
        """
        return self._map_frames(X, lambda model, block: model.posteriors(block), np.nan)

    def sample(
        self,
        n_samples: int = 1,
        n_frames: int | None = None,
        *,
        random_state: Any = None,
    ) -> tuple[Array, Array]:
        """Draw sequences with their states.

        Parameters
        ----------
        n_samples : int, default=1
            Number of sequences.
        n_frames : int, default=None
            Their length. None lets a chain with end="last" run until it exits, and
            means 100 otherwise.
        random_state : int, RandomState, Generator or None, default=None
            None uses the estimator's.

        Returns
        -------
        X : object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_features).
        paths : object ndarray of shape (n_samples,)
            Each item has shape (n_frames,).
        """
        model, rng = self._model(), self._rng(random_state)
        if n_frames is not None:
            check_integer(n_frames, "n_frames")
        elif not model.chain.has_exits:
            n_frames = 100
        n_samples = check_integer(n_samples, "n_samples")
        paths = [model.chain.sample(n_frames, rng) for _ in range(n_samples)]
        frames = self._emit(model, paths, rng)
        cuts = np.cumsum([len(path) for path in paths[:-1]], dtype=int)
        return ragged(np.split(frames, cuts)), ragged(paths)

    def _emit(self, model: Any, paths: list[Array], rng: np.random.Generator) -> Array:
        """Draw the frames of all the paths, end to end."""
        return model.emission.sample(np.concatenate(paths), rng)


def rarely_visited(occupancy: Array) -> list[int]:
    return np.flatnonzero(occupancy < min(1e-3, 1e-6 * occupancy.sum())).tolist()


def warn_unvisited(estimator: Any, states: list[Any], stacklevel: int) -> None:
    warn(
        f"The training data never visit states {states} of this "
        f"{type(estimator).__name__}, so their parameters are only starting values. "
        "Fewer states would do.",
        UserWarning,
        stacklevel=stacklevel + 1,
    )


def _ranks(rows: Array, tolerances: Array) -> Array:
    """Rank the entries of each row; neighbours within its tolerance share a rank."""
    order = rows.argsort(axis=1)
    rising = np.take_along_axis(rows, order, axis=1)
    steps = np.diff(rising, axis=1, prepend=rising[:, :1]) > tolerances[:, None]
    return np.take_along_axis(steps.cumsum(axis=1), order.argsort(axis=1), axis=1)


def exits_left_by(transmat: Array, end: str) -> Array:
    """Return what each row lacks of 1, if the chain has exits."""
    left = 1 - transmat.sum(axis=1)
    return np.where((left > 1e-12) & (end == "last"), left, 0.0)
