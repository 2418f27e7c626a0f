"""What models with hidden states share, and what those with one chain of them do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._base import (
    BaseDensity,
    SequenceInputMixin,
    atomic,
    best_paths,
    by_partition,
    decodes_bags,
)
from .._chains import MarkovChain
from .._data import (
    Array,
    Sequences,
    check_choice,
    check_integer,
    check_parameter,
    check_real,
    gathered,
    labelled,
    ragged,
    refuse_lengths,
)
from .._emissions import Emission
from .._models import ChainModel, check_paths_exist, check_states
from .._training import Constraints, Fit, collect, warn_user
from ..transitions import Markov
from ._causal import CausalMixin
from ._paths import PathsMixin

# The transition matrix is stored dense: 800 MB at this size.
MAX_STATES = 10_000


class BaseStates(  # type: ignore[call-arg]
    SequenceInputMixin,
    CausalMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    BaseDensity[Any],
    auto_wrap_output_keys=None,
):
    """A density of sequences with discrete hidden states, in one chain or several."""

    start = "free"

    def _known_states(self, states: Any, data: Sequences) -> Array | None:
        """Check labels, and return them as the model reads them."""
        raise NotImplementedError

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
            Known states. -1 marks an unknown frame, and None a whole sequence. A model
            of several chains takes shape (n_frames, n_chains). If they are in a Dask
            bag, they are fetched: this process holds four bytes for each frame.

        Returns
        -------
        self
        """
        refuse_lengths(X, y)
        data = self._weighted(X, sample_weight, reset=not self._is_warm())
        if states is not None:
            self._parameter_names()
            data = replace(data, states=self._known_states(gathered(states), data))
        return self._fit(data)

    def _given(self, names: tuple[str, ...]) -> dict[str, Any]:
        given = super()._given(names)
        if self.start == "stationary" and "startprob" in given.keys() | self._frozen():
            raise ValueError(
                "With start='stationary', startprob follows from the transitions, so "
                "neither init nor frozen can hold it."
            )
        return given

    def _report(self, fit: Fit[Any], data: Sequences, constraints: Constraints) -> None:
        statistics = fit.statistics or collect(fit.model, data)
        self.state_occupancy_ = fit.model.occupancy(statistics)
        super()._report(fit, data, constraints)

    @property
    def _n_features_out(self) -> int:
        return self.startprob_.size

    @labelled("state")
    @decodes_bags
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
            Each item has shape (n_frames,), or (n_frames, n_chains) for several chains.
        """
        model = self._model()
        scores, paths = best_paths(model, self._pack(X, reset=False))
        return scores, ragged(list(map(model.report_path, paths)))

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
            Each item is a path of `decode`.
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
            Each item has shape (n_frames, n_states), or
            (n_frames, n_chains, n_states) for several chains.
        """
        return self._map_frames(X, _posteriors)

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
            Each item has shape (n_frames, n_states), with any chains side by side.
        """
        items = self._map_frames(X, _posteriors, np.nan)
        return ragged([item.reshape(len(item), -1) for item in items])


def _posteriors(model: Any, block: Sequences) -> Array:
    return model.report(model.posteriors(block))


class BaseHMM(PathsMixin, BaseStates, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """One chain, by default a Markov one, over the emission that a subclass builds."""

    n_states: int
    topology: Any
    end = "any"
    transmat_prior = stickiness = emission_prior = 0.0

    def _emission_names(self) -> tuple[str, ...]:
        """Check the emission's settings, and name its arrays."""
        raise NotImplementedError

    def _build_emission(self, arrays: Mapping[str, Any]) -> Emission:
        """Validate the arrays and make the emission."""
        raise NotImplementedError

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
        raise NotImplementedError

    def _chain_settings(self) -> dict[str, Any]:
        check_choice(self.end, "end", ("any", "last"))
        check_choice(self.start, "start", ("free", "stationary"))
        if self.start == "stationary" and self.end == "last":
            raise ValueError(
                "start='stationary' needs end='any': a chain with exits never settles."
            )
        return {"topology_": self.topology, "end_": self.end, "start_": self.start}

    def _transitions(self) -> Any:
        """Return the chain's settings, bound to this model."""
        n_states = check_integer(self.n_states, "n_states", maximum=MAX_STATES)
        return Markov().bound(n_states_=n_states, **self._chain_settings())

    def _parameter_names(self) -> tuple[str, ...]:
        return (*self._transitions().array_names(), *self._emission_names())

    def _constraints_for(self, data: Sequences) -> Constraints:
        constraints, chain = super()._constraints_for(data), self._transitions()
        moves, stays = (
            check_real(getattr(self, name), name) * constraints.one_frame
            for name in ("transmat_prior", "stickiness")
        )
        if (moves or stays) and not chain.takes_priors:
            raise ValueError(
                f"{type(chain).__name__} has no table of transitions, to which "
                "transmat_prior and stickiness could add counts."
            )
        if stays and not chain.takes_stickiness:
            raise ValueError(
                f"In a {type(chain).__name__} no state moves to itself, so stickiness "
                "can have no effect."
            )
        if self.end == "last" and not chain.has_exits:
            raise ValueError(
                f"{type(chain).__name__} has no exits, so it needs end='any'."
            )
        return replace(constraints, transmat_prior=moves, stickiness=stays)

    def _build(self, arrays: Mapping[str, Any]) -> Any:
        return ChainModel(
            self._transitions().build(arrays), self._build_emission(arrays)
        )

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        chain = self._transitions().build_flat(data, given)
        held = replace(
            constraints, frozen=(constraints.frozen | given.keys()) & set(chain.names)
        )
        return chain.arrays() | self._start_states(
            chain, data, held, given, restart, rng
        )

    def _known_states(self, states: Any, data: Sequences) -> Array | None:
        known = check_states(states, data, self.n_states)
        if self._is_warm() and known is not None:
            check_paths_exist(self._model().chain, replace(data, states=known))
        return known

    def _fit(self, data: Sequences) -> Self:
        is_named = self._is_warm() or data.states is not None
        super()._fit(data)
        if not is_named:
            self._sort_states()
        if unvisited := self._unvisited():
            warn_unvisited(self, unvisited)
        return self

    def _sort_states(self) -> None:
        """Put the states in a standard order, if nothing else tells them apart."""

    def _unvisited(self) -> list[Any]:
        return rarely_visited(self.state_occupancy_)

    def _adopt_chain(self, arrays: dict[str, Any], n_features: int) -> Any:
        """Become fitted, with the ending that the arrays imply."""
        endprob = arrays.get("endprob")
        if endprob is not None and check_parameter(endprob, "endprob").any():
            self.end = "last"
        if self.start == "stationary":
            arrays = {"startprob": np.full(self.n_states, 1 / self.n_states)} | arrays
        return self._adopt(self._transitions().complete(arrays), n_features)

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
        paths = self._draw_paths(model, n_samples, n_frames, rng)
        offsets, states = np.cumsum([0, *map(len, paths)]), np.concatenate(paths)
        blank = Sequences(np.empty((len(states), 0)), offsets, np.ones(len(paths)))
        return blank.split(model.emission.simulate(blank, states, rng)), ragged(paths)

    def _draw_paths(
        self, model: Any, n_samples: int, n_frames: int | None, rng: np.random.Generator
    ) -> list[Array]:
        n_frames = check_length(model, n_frames)
        n_samples = check_integer(n_samples, "n_samples")
        return [model.chain.sample(n_frames, rng) for _ in range(n_samples)]


def check_length(model: Any, n_frames: int | None) -> int | None:
    """Return the length of a draw, or None for one that runs until it exits."""
    if n_frames is None:
        return None if model.chain.has_exits else 100
    return check_integer(n_frames, "n_frames")


def rarely_visited(occupancy: Array) -> list[int]:
    return np.flatnonzero(occupancy < min(1e-3, 1e-6 * occupancy.sum())).tolist()


def warn_unvisited(estimator: Any, states: list[Any]) -> None:
    warn_user(
        f"The training data never visit states {states} of this "
        f"{type(estimator).__name__}, so their parameters are only starting values. "
        "Fewer states would do."
    )
