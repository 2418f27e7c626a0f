"""The chain of explicit durations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._chains import (
    DURATION_NAMES,
    Durations,
    EquilibriumChain,
    MarkovChain,
    SemiMarkovChain,
    check_irreducible,
    check_table,
    is_left_right,
    length_table,
    uninformed_chain,
)
from .._data import (
    Array,
    Sequences,
    check_choice,
    check_integer,
    check_parameter,
    check_real,
)
from .._training import Constraints, collect, run_em
from ._markov import Markov

_AUTO_DURATION = 100
_HMM_STEPS = 10


class SemiMarkov(Markov):
    """Each state lasts for a duration that it draws, and then moves to another.

    Only a state with no way out follows itself. With end="any", the last segment may
    go on after the sequence.

    Parameters
    ----------
    duration : {"negative-binomial", "poisson", "geometric", "free"}, \
default="negative-binomial"
        The distribution of the number of frames after a segment's first.
    max_duration : int or "auto", default="auto"
        The length of the table of durations, to which time and memory are proportional.
        Longer segments go on in a geometric tail. "auto" is the least of 100, the
        longest training sequence and, if the chain never moves back, four times the
        mean length of a sequence over `n_states`.
    duration_prior : float, default=1.0
        A count spread evenly over each row of `durationprob_`, and over staying in and
        leaving each tail. It keeps durations that training never saw plausible.

    Attributes
    ----------
    transmat_ : ndarray of shape (n_states, n_states)
        From one segment to the next.
    duration_means_ : ndarray of shape (n_states,)
        The family's mean, in frames. Not for "free".
    duration_shapes_ : ndarray of shape (n_states,)
        For "negative-binomial": 1 is the geometric, and large values the Poisson.
    durationprob_ : ndarray of shape (n_states, max_duration_)
        For "free": the probabilities of 1, 2, ... frames; the last is of no fewer.
    tailprob_ : ndarray of shape (n_states,)
        The probability of each frame beyond `max_duration_`. Not for "geometric".
    max_duration_ : int

    See Also
    --------
    skgm.sequence.SegmentModel : Segments whose frames depend on each other.

    Notes
    -----
    The first segment starts with the sequence. With start="stationary" it is already
    under way, so that every frame has the long-run distribution. A `transmat` in `init`
    may let any state follow itself. With geometric durations this is the Markov chain,
    whatever `max_duration` is.

    A sequence needs a table of frames times states times `max_duration`. Over 100
    million entries it is refused, and a lower `max_duration` is then the approximation
    to use.

    References
    ----------
    .. [1] S.-Z. Yu, "Hidden semi-Markov models", Artificial Intelligence 174(2), 2010.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import Poisson
    >>> from skgm.sequence import HMM
    >>> from skgm.transitions import SemiMarkov
    >>> counts = np.tile(np.repeat([1, 30], [4, 9]), 20)
    >>> model = HMM(2, Poisson(), transitions=SemiMarkov("poisson")).fit([counts])
    >>> model.expected_durations().round()
    array([4., 9.])
    """

    takes_stickiness = False

    def __init__(
        self,
        duration: str = "negative-binomial",
        max_duration: int | str = "auto",
        duration_prior: float = 1.0,
    ) -> None:
        self.duration = duration
        self.max_duration = max_duration
        self.duration_prior = duration_prior

    def name_groups(self) -> dict[str, tuple[str, ...]]:
        family = check_choice(self.duration, "duration", DURATION_NAMES)
        return {"durations": DURATION_NAMES[family]}

    def array_names(self) -> tuple[str, ...]:
        check_real(self.duration_prior, "duration_prior")
        return *MarkovChain.names, *self.name_groups()["durations"], "max_duration"

    def state_axes(self) -> dict[str, tuple[int, ...]]:
        return super().state_axes() | {"max_duration": ()}

    def build_free(self, arrays: Mapping[str, Any]) -> SemiMarkovChain:
        shape = self.n_states_, check_integer(arrays["max_duration"], "max_duration")
        check_table(1, *shape)
        durations = Durations.from_arrays(
            self.duration, arrays, shape, self.duration_prior
        )
        return SemiMarkovChain(super().build_free(arrays), durations)

    def settle(self, chain: SemiMarkovChain) -> EquilibriumChain:
        check_irreducible(chain.steps.transmat > 0)
        return EquilibriumChain(chain.steps, chain.durations)

    def _longest(self, arrays: Mapping[str, Any], otherwise: Any) -> int:
        if not isinstance(self.max_duration, str):
            return check_integer(self.max_duration, "max_duration")
        check_choice(self.max_duration, "max_duration, unless a number,", ["auto"])
        if "durationprob" not in arrays:
            return max(int(arrays.get("max_duration", otherwise)), 1)
        shape = check_parameter(arrays["durationprob"], "durationprob").shape
        if len(shape) != 2 or 0 in shape:
            raise ValueError(
                f"durationprob must have shape (n_states, max_duration), not {shape}."
            )
        return shape[1]

    def complete(self, arrays: dict[str, Any]) -> dict[str, Any]:
        arrays = arrays | {"max_duration": self._longest(arrays, _AUTO_DURATION)}
        if self.duration != "geometric":
            arrays.setdefault("tailprob", np.full(self.n_states_, 0.5))
        return super().complete(arrays)

    def _moves(self, given: Mapping[str, Any]) -> Array:
        """Return the transitions between segments that the start may use."""
        mask, stays = self.allowed(), np.eye(self.n_states_, dtype=bool)
        if "transmat" in given:
            moves = check_parameter(given["transmat"], "transmat", mask.shape) > 0
            if (moves & ~mask & ~stays).any():
                raise ValueError("transmat has transitions that topology forbids.")
            return moves
        # Durations do the staying, so only a state with no way out follows itself.
        stuck: Any = ~(mask & ~stays).any(axis=1)
        stuck[-1] &= self.end_ == "any"
        return (mask & ~stays) | np.diag(stuck)

    def build_flat(self, data: Sequences, given: Mapping[str, Any]) -> MarkovChain:
        """Return a plain chain, which stays in place of having durations."""
        check_table(data.lengths.max(), self.n_states_, self._longest(given, 1))
        mask = self._moves(given) | np.eye(self.n_states_, dtype=bool)
        known = {name: given[name] for name in given.keys() & {"startprob"}}
        return Markov.build_flat(self.bound(topology_=mask), data, known)

    def finish(
        self,
        model: Any,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
    ) -> tuple[Any, dict[str, Any]]:
        """Train the plain HMM briefly, and give the states its mean durations."""
        moves, size, one = self._moves(given), self.n_states_, constraints.one_frame
        longest = min(data.lengths.max(), _AUTO_DURATION)
        if is_left_right(self.allowed()):
            typical = data.total_weight / data.weights.sum() / size
            longest = min(longest, np.ceil(4 * typical - 1e-6))
        longest = self._longest(given, longest)
        check_table(data.lengths.max(), size, longest)
        held = replace(constraints, frozen=frozenset(given) - {"transmat", "endprob"})
        model = run_em(model, data, held, max_iter=_HMM_STEPS, tol=1e-3).model
        statistics, graph = collect(model, data), model.chain.graph
        counts = np.zeros((size, size))
        counts[graph.sources, graph.targets] = statistics["transitions"][0]
        np.fill_diagonal(counts, 0.0)
        visits = statistics["starts"][0] + counts.sum(axis=0) + 1e-3 * one
        extra = np.maximum(model.occupancy(statistics) / visits - 1, 0.5)
        flat = uninformed_chain(
            moves | np.eye(size, dtype=bool), self.end_ == "last", 1
        )
        rows = np.column_stack([counts, statistics["exits"][0]])
        rows += 0.1 * one * np.column_stack([moves, flat.endprob > 0])
        rows /= rows.sum(axis=1, keepdims=True)
        transmat, endprob = rows[:, :-1], rows[:, -1]
        if "transmat" in given:
            endprob = self._exits(given["transmat"])
        elif "endprob" in given:
            endprob = check_parameter(given["endprob"], "endprob", (size,))
            transmat = transmat + np.diag(~moves.any(axis=1))
            transmat *= ((1 - endprob) / transmat.sum(axis=1))[:, None]
        return model, {
            "startprob": 0.99 * model.chain.startprob + 0.01 * flat.startprob,
            "transmat": transmat,
            "endprob": endprob,
            "duration_means": 1 + extra,
            "duration_shapes": np.ones(size),
            "durationprob": length_table(extra, np.ones(size), longest),
            "tailprob": extra / (1 + extra),
            "max_duration": longest,
        }
