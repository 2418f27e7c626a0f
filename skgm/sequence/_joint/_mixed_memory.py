"""Coupled chains with switching parents, one for each stream."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._base import Engine
from ..._chains import uninformed_chain
from ..._chains._coupled import CoupledChains
from ..._data import Array, Sequences, check_integer, check_parameter
from ..._emissions import Streams
from ..._models import check_chain_states
from ..._models._coupled_model import CoupledModel, chain_labels, join_labels
from ..._training import Constraints, Tolerance, quiet, subsample
from ...transitions._part import TransitionsPart
from .._base import rarely_visited
from .._hmm._estimator import HMM
from .._hmm._layout import Layout
from .._hmm._stream_spec import Stream, check_streams
from .._presets._multi_stream import MultiStreamHMM

# Every pair of joint states is an edge, which is held in several forms.
_MAX_JOINT_STATES = 1024
_START_FRAMES = 30_000
_STEPS_ALONE = 10
_OWN_WEIGHT = 0.5


class _Coupled(TransitionsPart):
    """The settings of `CoupledChains`, whose `n_states_` are those of each chain."""

    def __init__(self, n_chains: int) -> None:
        self.n_chains = n_chains

    def array_names(self) -> tuple[str, ...]:
        return CoupledChains.names

    def is_symmetric(self) -> bool:
        return False

    def build_free(self, arrays: Mapping[str, Any]) -> CoupledChains:
        return CoupledChains.checked(arrays, self.n_chains, self.n_states_)

    def build_flat(self, data: Sequences, given: Mapping[str, Any]) -> CoupledChains:
        mask, size = self.allowed(), self.n_chains
        even = uninformed_chain(mask, False, data.total_weight / data.weights.sum())
        start = {
            "startprob": np.tile(even.startprob, (size, 1)),
            "transmat": np.tile(even.transmat, (size, size, 1, 1)),
            "coupling": _OWN_WEIGHT * np.eye(size) + (1 - _OWN_WEIGHT) / size,
        }
        chains = self.build_free(start | dict(given))
        if chains.tables[:, :, ~mask].any():
            raise ValueError("transmat has transitions that topology forbids.")
        return chains


class MixedMemoryHMM(MultiStreamHMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Coupled hidden Markov chains, each of which emits its own group of columns.

    At every step each chain picks a parent, itself or another chain, and draws its
    next state given that parent's last one. Inference is exact.

    `decode_nbest`, `sample_paths`, `stationary_distribution` and `expected_durations`
    speak of joint states, which index `joint_states_`.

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
    start : {"free", "stationary"}, default="free"
        As in `HMM`.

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

    See Also
    --------
    MultiStreamHMM : One chain for all the streams.
    FactorialHMM : Independent chains that add up to each frame.

    Notes
    -----
    The probability that chain m goes to state j is the sum over n of ``coupling_[m, n]
    * transmat_[m, n, i_n, j]``, where i_n is the last state of chain n. The data fix
    that sum, but not always its terms: a part that all rows of one table share can move
    to another parent. A large coupling means influence only if the rows of its table
    differ.

    With M chains of K states a frame costs K^(2M). Score spaces are of the first
    order, with `wrt` among "transmat", "coupling" and the streams' kinds.

    References
    ----------
    .. [1] L. K. Saul and M. I. Jordan, "Mixed memory Markov models: Decomposing complex
       stochastic processes as mixtures of simpler ones", Machine Learning, 1999.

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

    def __init__(
        self,
        n_states: int = 2,
        streams: Any = 2,
        *,
        topology: str | ArrayLike = "ergodic",
        start: str = "free",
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
        self.start = start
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
        return model._adopt_chain({"startprob": starts, **arrays}, columns)

    def _parts(self) -> tuple[Any, Any]:
        if not isinstance(self.streams, Integral):
            self._check_size(len(streams := check_streams(self.streams)))
            return streams, _Coupled(len(streams))
        self._check_size(n_chains := check_integer(self.streams, "streams"))
        columns = vars(self).get("columns_", {})
        streams = {
            f"stream{k}": Stream(columns.get(f"stream{k}")) for k in range(n_chains)
        }
        return streams, _Coupled(n_chains)

    def _layout(self, labels: list[Any] | None = None) -> Layout:
        if labels is not None and isinstance(self.streams, Integral):
            names = self._parts()[0]
            if len(labels) < len(names):
                raise ValueError(
                    f"streams={self.streams} needs a column for each, but X has "
                    f"n_features={len(labels)}. If X is one table, pass [X] or "
                    "skgm.preprocessing.split_sequences(X, lengths)."
                )
            runs = np.array_split(np.arange(len(labels)), len(names))
            self.columns_ = dict(zip(names, runs))
        return super()._layout(labels)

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

    def _build(self, arrays: Mapping[str, Any]) -> CoupledModel:
        plain = super()._build(arrays)
        chains, parts = plain.chain, plain.emission.parts
        model = CoupledModel(chains, Streams(parts, chains.digits, chains.members))
        model.constants = plain.constants
        return model

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        """Start from each stream's own HMM, after a little training."""
        layout = self._layout()
        if layout.lags or layout.has_inputs:
            raise ValueError("The streams of a MixedMemoryHMM take no lags or inputs.")
        even = layout.transitions.build_flat(data, {})
        start = layout.transitions.build_flat(data, given).arrays()
        start["transmat"] = start["transmat"].copy()
        if data.states is None:
            assert constraints.summary is not None
            data = subsample(data, constraints.summary, _START_FRAMES)
        for index, member in enumerate(layout.members):
            if len(own := member.own(given)) == len(member.part.array_names()):
                continue
            part = replace(data, whole=None)
            if data.states is not None:
                known = chain_labels(data.states, index, self.n_states)
                part = replace(part, states=known if known.max() >= 0 else None)
            method = "random" if restart and self.init == "auto" else self.init
            alone: Any = HMM(
                self.n_states,
                {member.name: Stream(member.columns, member.part)},
                topology=self.topology,
                init=member.whole(own)
                or (method if isinstance(method, str) else "auto"),
                frozen=tuple(member.whole(own)),
                variance_floor=self.variance_floor,
                max_iter=_STEPS_ALONE,
                tol=1e-4,
                random_state=rng,
            )
            alone.n_features_in_, alone.alphabets_ = data.n_features, self._alphabets()
            with quiet(UserWarning):
                Engine(alone).fit(part)
            arrays = Engine(alone).arrays()
            start |= member.whole(member.own(arrays))
            # What the stream alone never does, it may yet do when coupled.
            start["transmat"][index, index] += 0.9 * (
                arrays["transmat"] - even.tables[0, 0]
            )
        if data.states is not None:
            self._check_labels(self._build({**start, **given}), data)
        return start

    def _check_labels(self, model: Any, data: Sequences) -> None:
        def scores(part: Sequences) -> Array:
            blocks = part.blocks(model.width)
            return np.concatenate([model.log_likelihoods(block)[0] for block in blocks])

        found = data.parts.reduce(scores, np.concatenate)
        if len(impossible := np.flatnonzero(found == -np.inf)):
            raise ValueError(
                f"The states given for sequence {impossible[0]} follow no path that "
                "the model allows."
            )

    def _known_states(self, states: Any, data: Sequences) -> Array:
        known = check_chain_states(states, data, [self.n_states] * len(self.columns_))
        joined = join_labels(known.T, self.n_states)
        if self._is_warm():
            self._check_labels(self._model(), replace(data, states=joined))
        return joined

    def _unvisited(self) -> list[Any]:
        """Name them by stream. That some joint states never occur is no fault."""
        totals = self._model().chain.members @ self.state_occupancy_
        pairs = zip(self.columns_, totals)
        return [(name, state) for name, own in pairs for state in rarely_visited(own)]

    @property
    def joint_states_(self) -> Array:
        return self._model().chain.digits.T
