"""A distribution over symbols in each state, given other columns of the frame."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._training import (
    Constraints,
    Parameter,
    Statistics,
    segment_sums,
)
from .._training._gate import Gate
from ._emission import Emission


@dataclass(frozen=True, eq=False)
class Softmaxes(Emission):
    """`column` holds an outcome of `gate`, or NaN. `update` is one Newton step.

    Outcomes past the first `n_tokens` stand for unseen tokens.
    """

    gate: Gate
    column: int
    n_tokens: int

    @property
    def width(self) -> int:
        return 3 * self.gate.allowed.size + self.gate.weights[0].size

    def arrays(self) -> dict[str, Array]:
        return self.gate.arrays()

    def _indicators(self, block: Sequences) -> Array:
        outcomes = np.arange(self.gate.allowed.shape[1])
        return outcomes[:, None] == block.frames[:, self.column]

    def score(self, block: Sequences) -> tuple[Array, Any]:
        return (self.gate.logs(block) * self._indicators(block)).sum(axis=1), None

    def statistics(
        self, block: Sequences, posteriors: Array, memo: Any, pooled: bool
    ) -> Statistics:
        counts = posteriors[:, None] * self._indicators(block)
        totals = {"counts": segment_sums(posteriors, block.segments(pooled))}
        return totals | self.gate.statistics(block, counts, pooled)

    def own_statistics(self, statistics: Statistics) -> Statistics:
        return {"counts": statistics["counts"]} | self.gate.own_statistics(statistics)

    def update(self, statistics: Statistics, constraints: Constraints) -> Softmaxes:
        return replace(self, gate=self.gate.update(statistics, constraints))

    def log_prior(self, constraints: Constraints) -> float:
        return self.gate.log_prior(constraints)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        unseen = np.arange(self.gate.allowed.shape[1]) >= self.n_tokens
        return [
            replace(p, fixed=p.fixed | unseen.reshape(-1, *[1] * (p.value.ndim - 2)))
            for p in self.gate.parameters()
        ]

    def probabilities(self, block: Sequences) -> Array:
        """Return those of the known tokens, of shape (n_states, n_frames, n_tokens)."""
        known = np.arange(self.gate.allowed.shape[1]) < self.n_tokens
        gate = replace(self.gate, allowed=self.gate.allowed & known)
        return np.exp(gate.logs(block)[:, : self.n_tokens]).mT

    def sample(
        self, states: Array, rng: np.random.Generator, block: Any = None
    ) -> Array:
        """Draw codes of shape (n_frames, 1), given the inputs in `block`."""
        logs = self.gate.logs(block)[states, : self.n_tokens, np.arange(len(states))]
        return (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)[:, None]
