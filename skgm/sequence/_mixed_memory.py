"""Coupled chains with switching parents, one for each stream."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import atomic, by_partition
from .._chains import allowed_transitions, uninformed_chain
from .._chains._coupled import CoupledChains
from .._data import Array, Sequences, check_integer, check_parameter, labelled, ragged
from .._models._coupled_model import (
    ChainStreams,
    CoupledModel,
    chain_labels,
    join_labels,
)
from .._models._labels import check_chain_states
from .._training import Constraints, Tolerance, run_em
from ._hmm import rarely_visited
from ._multi_stream import MultiStreamHMM
from ._stream_spec import Stream

# Every pair of joint states is an edge, which is held in several forms.
_MAX_JOINT_STATES = 1024
_STEPS_ALONE = 10
_OWN_SHARE = 0.5


class MixedMemoryHMM(MultiStreamHMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Coupled hidden Markov chains, each of which emits its own group of columns.

    At every step each chain picks a parent, itself or another chain, and draws its
    next state given that parent's last one. Inference is exact.

    `stream`, `forecast`, `decode_nbest`, `sample_paths`, `stationary_distribution` and
    `expected_durations` speak of joint states, which index `joint_states_`.

    Parameters
    ----------
    n_states : int, default=2
        Number of states of each chain. ``n_states ** n_chains`` is at most 1024.
    streams : int or dict of str to Stream, default=2
        One for each chain, as in `MultiStreamHMM`. A number cuts the columns into that
        many equal runs of diagonal Gaussians, named "stream0", "stream1" and so on.
    topology : {"ergodic", "left-right", "bakis"} or array-like, default="ergodic"
        The steps allowed from the parent's state. So a left-right chain can fall back
        to where a slower one is.
    init : {"auto", "segments", "random"} or dict, default="auto"
        How each stream's own HMM starts, from which the coupled model starts. A dict
        gives any of "startprob", "transmat", "coupling" and arrays such as
        "audio_means". A zero in "coupling" rules that parent out.
    frozen, variance_floor, max_iter, tol, n_init, warm_start, random_state, n_jobs
        As in `MultiStreamHMM`.
    verbose : int, default=0

    Attributes
    ----------
    coupling_ : ndarray of shape (n_chains, n_chains)
        ``coupling_[m, n]`` is the probability that chain m picks chain n as parent.
    transmat_ : ndarray of shape (n_chains, n_chains, n_states, n_states)
        ``transmat_[m, n, i, j]`` is that of chain m going to j, if its parent n was
        in state i.
    startprob_ : ndarray of shape (n_chains, n_states)
    joint_states_ : ndarray of shape (n_states ** n_chains, n_chains)
        Each chain's state in each joint state.
    state_occupancy_ : ndarray of shape (n_states ** n_chains,)
    <stream>_<array>_, columns_, alphabets_, history_, n_iter_, converged_
        As in `MultiStreamHMM`.
    n_features_in_ : int

    Examples
    --------
    The second column repeats the first, one frame late.

    >>> import numpy as np
    >>> from skgm.sequence import MixedMemoryHMM
    >>> rng = np.random.default_rng(0)
    >>> levels = 5.0 * rng.integers(2, size=301)
    >>> frames = rng.normal(np.column_stack([levels[1:], levels[:-1]]), 0.5)
    >>> model = MixedMemoryHMM(2, streams=2, random_state=0).fit([frames])
    >>> model.coupling_[1].round(2).tolist()
    [1.0, 0.0]
    """

    end = "any"
    transmat_prior = stickiness = emission_prior = 0.0

    def __init__(
        self,
        n_states: int = 2,
        streams: Any = 2,
        *,
        topology: str | ArrayLike = "ergodic",
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: Any = (),
        variance_floor: float = 1e-6,
        max_iter: int = 1000,
        tol: Tolerance = "auto",
        n_init: int = 1,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_states = n_states
        self.streams = streams
        self.topology = topology
        self.init = init
        self.frozen = frozen
        self.variance_floor = variance_floor
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_params(  # type: ignore[override]
        cls,
        *,
        streams: Any,
        startprob: ArrayLike,
        columns: int | list[str],
        **arrays: ArrayLike,
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        streams : int or dict of str to Stream
            Categorical ones must declare their `alphabet`.
        startprob : array-like of shape (n_chains, n_states)
        columns : int or list of str
            How many columns X has, or their names.
        **arrays : array-like
            `transmat`, `coupling` and the streams' arrays, such as `audio_means`.

        Returns
        -------
        MixedMemoryHMM
        """
        starts = np.atleast_2d(check_parameter(startprob, "startprob"))
        model = cls(starts.shape[-1], streams)
        return model._adopt({"startprob": starts, **arrays}, model._lay_out(columns))

    def _streams(self) -> Mapping[str, Stream]:
        if not isinstance(self.streams, Integral):
            return super()._streams()
        self._check_size(n_chains := check_integer(self.streams, "streams"))
        return {f"stream{k}": Stream(None) for k in range(n_chains)}

    def _find_columns(self, labels: list[Any]) -> dict[str, Array]:
        if not isinstance(self.streams, Integral):
            return super()._find_columns(labels)
        names = self._streams()
        return dict(zip(names, np.array_split(np.arange(len(labels)), len(names))))

    def _alone(self) -> dict[str, Any]:
        if not all(map(len, self.columns_.values())):
            raise ValueError(
                f"streams={self.streams} needs a column for each, but X has "
                f"n_features={sum(map(len, self.columns_.values()))}."
            )
        return super()._alone()

    def _check_size(self, n_chains: int) -> None:
        n_own = check_integer(self.n_states, "n_states")
        digits = n_chains * np.log10(float(n_own))
        if digits > np.log10(_MAX_JOINT_STATES + 0.5):
            size = f"{n_own**n_chains:,}" if digits < 15 else f"about 1e{digits:.0f}"
            raise ValueError(
                f"{n_chains} streams of n_states={n_own} make {size} joint states, "
                f"over the limit of {_MAX_JOINT_STATES:,}: exact inference holds a "
                "transition for each pair of them. Use fewer streams or states, "
                "MultiStreamHMM, or FactorialHMM, whose variational inference takes "
                "many chains."
            )

    def _parameter_names(self) -> tuple[str, ...]:
        self._check_size(len(self._streams()))
        return (*CoupledChains.names, *self._emission_names())

    def _build(self, arrays: Mapping[str, Any]) -> CoupledModel:
        chains = CoupledChains.checked(arrays, len(self.columns_), self.n_states)
        parts = self._build_emission(arrays).parts
        return CoupledModel(chains, ChainStreams(parts, chains.members))

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        n_chains = len(self.columns_)
        mask = allowed_transitions(self.topology, self.n_states)
        even = uninformed_chain(mask, False, data.total_weight / data.weights.sum())
        start = {
            "startprob": np.tile(even.startprob, (n_chains, 1)),
            "transmat": np.tile(even.transmat, (n_chains, n_chains, 1, 1)),
            "coupling": _OWN_SHARE * np.eye(n_chains) + (1 - _OWN_SHARE) / n_chains,
        }
        chains = CoupledChains.checked({**start, **given}, n_chains, self.n_states)
        if chains.tables[:, :, ~mask].any():
            raise ValueError("transmat has transitions that topology forbids.")
        for index, (name, alone) in enumerate(self._alone().items()):
            keys = {key: f"{name}_{key}" for key in alone._emission_names()}
            own = {key: given[full] for key, full in keys.items() if full in given}
            if len(own) == len(keys):
                continue
            part = _columns_of(data, self.columns_[name])
            if data.states is not None:
                known = chain_labels(data.states, index, self.n_states)
                part = replace(part, states=known if known.max() >= 0 else None)
            arrays = self._train_alone(alone, part, own, restart, rng)
            start |= {full: arrays[key] for key, full in keys.items()}
            # What the stream alone never does, it may yet do when coupled.
            start["transmat"][index, index] += 0.9 * (
                arrays["transmat"] - even.transmat
            )
        if data.states is not None:
            self._check_labels(self._build({**start, **given}), data)
        return start

    def _train_alone(
        self,
        alone: Any,
        data: Sequences,
        given: dict[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        """Return the arrays of one stream's own HMM, after a little training."""
        alone.topology, alone.variance_floor = self.topology, self.variance_floor
        if isinstance(self.init, str) and self.init in alone._init_methods:
            alone.init = self.init
        constraints = alone._constraints_for(data)
        model = alone._build(
            alone._start(data, constraints, given, restart, rng) | given
        )
        held = replace(constraints, frozen=frozenset(given))
        fit = run_em(model, data, held, max_iter=_STEPS_ALONE, tol=1e-4)
        arrays = fit.model.arrays()
        if given or data.states is not None or not alone._states_are_interchangeable():
            return arrays
        alone._set_arrays(arrays)
        return alone._permuted(arrays, np.lexsort(alone._state_keys()[::-1]))

    def _check_labels(self, model: Any, data: Sequences) -> None:
        parts = [model.log_likelihoods(block)[0] for block in data.blocks(model.width)]
        if len(impossible := np.flatnonzero(np.concatenate(parts) == -np.inf)):
            raise ValueError(
                f"The states given for sequence {impossible[0]} follow no path that "
                "the model allows."
            )

    def _states_are_interchangeable(self) -> bool:
        return False

    def _unvisited(self) -> list[Any]:
        """Name them by stream. That some joint states never occur is no fault."""
        totals = self._chains().members @ self.state_occupancy_
        pairs = zip(self.columns_, totals)
        return [(name, state) for name, own in pairs for state in rarely_visited(own)]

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
        states : n_samples integer arrays (n_frames, n_chains), default=None
            Known states. -1 marks an unknown one, and None a whole sequence.

        Returns
        -------
        self
        """
        data = self._weighted(X, sample_weight, reset=not self._is_warm())
        if states is not None:
            self._parameter_names()
            sizes = [self.n_states] * len(self.columns_)
            known = check_chain_states(states, data, sizes)
            data = replace(data, states=join_labels(known.T, self.n_states))
            if self._is_warm():
                self._check_labels(self._model(), data)
        return self._fit(data)

    def _chains(self) -> CoupledChains:
        chain = self._model().chain
        assert isinstance(chain, CoupledChains)
        return chain

    @property
    def joint_states_(self) -> Array:
        return self._chains().digits.T

    @property
    def _n_features_out(self) -> int:
        return self.startprob_.size

    def _by_chain(self, paths: Array) -> Array:
        states = self.joint_states_
        return ragged([states[path] for path in paths])

    @labelled("state")
    def decode(self, X: Any) -> tuple[Array, Array]:
        """Find the likeliest joint path of each sequence, which `predict` also gives.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples,)
            Of each sequence jointly with its path, summed over the parents.
        paths : object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_chains).
        """
        scores, paths = super().decode(X)
        return scores, self._by_chain(paths)

    @labelled("state")
    @by_partition
    def predict_proba(self, X: Any) -> Array:
        """Compute each chain's state probabilities, given the whole sequence.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_chains, n_states).
        """
        return self._map_frames(X, _marginals)

    @labelled("transform")
    @by_partition
    def transform(self, X: Any) -> Array:
        """Give the posteriors of `predict_proba`, chain after chain, as new sequences.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_chains * n_states).
        """
        items = self._map_frames(X, _marginals, np.nan)
        return ragged([item.reshape(len(item), -1) for item in items])

    @labelled("state")
    @by_partition
    def filter(self, X: Any) -> Array:
        """Compute each chain's state probabilities, given the frames up to each.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_chains, n_states).
        """
        members = self._chains().members
        return ragged([np.tensordot(x, members, (1, 2)) for x in super().filter(X)])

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
        n_samples, n_frames, random_state
            As in `GaussianHMM.sample`.

        Returns
        -------
        X, paths : object ndarrays of shape (n_samples,)
            Items have shapes (n_frames, n_features) and (n_frames, n_chains).
        """
        X, paths = super().sample(n_samples, n_frames, random_state=random_state)
        return X, self._by_chain(paths)


def _marginals(model: Any, block: Sequences) -> Array:
    return np.tensordot(model.posteriors(block), model.chain.members, (1, 2))


def _columns_of(data: Sequences, columns: Array) -> Sequences:
    whole = None if data.whole is None else _columns_of(data.whole, columns)
    values = np.concatenate([b.frames[:, columns] for b in data.blocks(len(columns))])
    return replace(data, values=values, whole=whole)
