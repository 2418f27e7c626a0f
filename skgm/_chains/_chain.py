"""What a model needs from a hidden chain."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from .._data import Array, Sequences
from .._training import Constraints, Parameter, Parametric, Statistics
from ._long_run import balance_gradient, log_balance, mean_stays

# Gives the table of scores of a run of one sequence's frames, by its start and stop.
Reader: TypeAlias = Callable[[int, int], Array]

DAMPINGS = 1.5 * 4.0 ** np.arange(12)


class Ending(NamedTuple):
    """For each sequence: its log likelihood, whether it can exit, its last posterior.

    A sequence too short to reach an exit is scored as if it had been cut off.
    """

    log_likelihoods: Array
    finished: Array
    final: Array


class Chain(Parametric, ABC):
    """An immutable distribution over paths of states.

    It sees the frames only as a table of scores, of shape (n_states, n_frames), and
    reads nothing of a block but its layout and any inputs. `tables` is one table of
    whole sequences, or the pieces of a single one.
    """

    n_states: int
    startprob: Array
    has_exits = False
    # Whether `startprob` follows from the transitions. See `settled`.
    stationary = False
    # Whether one M-step is final, once each frame's state is known.
    closed_form = False
    # Whether a frame's time depends on its state, so that moves have densities.
    has_event_times = False

    @property
    def width(self) -> int:
        """Roughly how many numbers smoothing holds for each frame."""
        return 2 * self.n_states

    @abstractmethod
    def arrays(self) -> dict[str, Any]:
        """Return the parameters by their public names."""

    # Inference

    @abstractmethod
    def likelihood(self, tables: Iterator[Array], block: Sequences) -> Ending: ...

    @abstractmethod
    def smooth(
        self, table: Array, block: Sequences, pooled: bool
    ) -> tuple[Array, Statistics]:
        """Return weighted posteriors (n_states, n_frames) and chain statistics."""

    @abstractmethod
    def viterbi(self, tables: Iterator[Array], block: Sequences) -> tuple[Array, Array]:
        """Return the best paths' log probabilities, and the state of each frame."""

    @abstractmethod
    def filter(self, lag: int) -> Any:
        """Return the running state of a new sequence; `Filter` shows its methods."""

    @abstractmethod
    def best_paths(
        self, read: Reader, one: Sequences, width: int, n_paths: int
    ) -> tuple[Array, Array]:
        """Return the log probabilities and states of the best paths, best first."""

    @abstractmethod
    def draw_paths(
        self,
        read: Reader,
        one: Sequences,
        width: int,
        n_paths: int,
        rng: np.random.Generator,
    ) -> Array | None:
        """Draw (n_paths, n_frames) from the posterior, or None if there is none."""

    @abstractmethod
    def simulate(
        self, one: Sequences, rng: np.random.Generator
    ) -> tuple[Sequences, Array]:
        """Draw a path for one sequence of inputs. Return the frames that it covers."""

    @abstractmethod
    def long_run(self) -> Array:
        """Return the share of the time that each state gets in the long run."""

    @abstractmethod
    def mean_durations(self) -> Array:
        """Return the mean length of a visit to each state."""

    # Training

    @abstractmethod
    def occupancy(self, statistics: Statistics) -> Array:
        """Return the expected number of frames in each state."""

    @abstractmethod
    def own_statistics(self, occupancy: Array, batch: Statistics) -> Statistics:
        """Return statistics, like the batch's, that `update` maps to this chain."""

    @abstractmethod
    def _update(self, statistics: Statistics, constraints: Constraints) -> Self:
        """Take the M-step of a chain whose start is free."""

    @abstractmethod
    def _parameters(self) -> list[Parameter]:
        """Describe a chain whose start is free."""

    def log_prior(self, constraints: Constraints) -> float:
        return 0.0

    def sticky(self) -> Self:
        """Return a chain like this, whose states persist."""
        return self

    def loosened(self, flat: Self) -> Self:
        """Reopen what a subsample all but closed, towards the chain it started from."""
        return self

    # The stationary start

    def rates(self) -> Array:
        """Return the transition probabilities or intensities, at the mean inputs."""
        raise NotImplementedError

    def _with_moves(
        self, statistics: Statistics, counts: Array, exposure: Array | None
    ) -> Statistics:
        """Add imagined transitions (n_segments, n_states, n_states) at the mean inputs.

        For an M-step, `exposure` is the time that they spend in each state.
        """
        raise NotImplementedError

    def settled(self) -> Self:
        """Return the chain that starts in its stationary distribution."""
        chain: Self = copy(self)
        chain.stationary, chain.closed_form = True, False
        chain._set_start(np.exp(log_balance(self.rates())))
        return chain

    def _set_start(self, startprob: Array) -> None:
        self.startprob = np.maximum(startprob, 1e-300)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        if not self.stationary:
            return self._parameters()

        def with_start(statistics: Statistics) -> Statistics:
            pull = balance_gradient(self.rates(), self.startprob, statistics["starts"])
            return self._with_moves(statistics, pull, None)

        own = (p for p in self._parameters() if p.name != "startprob")
        return [parameter.reading(with_start) for parameter in own]

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        """Take the M-step.

        A stationary start enters as imagined transitions with the same gradient. They
        are made heavier until they bound its term from below, so the objective rises.
        """
        if not self.stationary:
            return self._update(statistics, constraints)
        held = replace(constraints, frozen=constraints.frozen | {"startprob"})
        rates, starts = self.rates(), statistics["starts"]
        pull, allowed = balance_gradient(rates, self.startprob, starts)[0], rates > 0
        least = (abs(pull) / np.where(allowed, rates, 1.0)).max(axis=1)
        # The start's term is curved even where it has no slope.
        least += (
            starts.sum()
            / 4
            * self.startprob
            * np.nan_to_num(mean_stays(rates), posinf=0)
        )
        for exposure in np.outer(DAMPINGS, least):
            counts = pull + exposure[:, None] * rates
            imagined = self._with_moves(statistics, counts[None], exposure[None])
            chain = self._update(imagined, held).settled()
            new = chain.rates()
            bound = counts[allowed] @ np.log(new[allowed] / rates[allowed])
            bound -= exposure @ (new - rates).sum(axis=1)
            gain = starts[0] @ np.log(chain.startprob / self.startprob)
            if gain >= bound - 1e-10 * starts.sum():
                return chain
        return self
