"""A distribution over symbols in each state, given other columns of the frame."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._training import (
    Constraints,
    ExtendedStep,
    Gate,
    Parameter,
    Statistics,
    draw_rows,
    segment_sums,
)
from ._emission import Emission, mixed_moments, token_cdf


@dataclass(frozen=True, eq=False)
class Softmaxes(Emission):
    """`column` holds an outcome of `gate`, or NaN. Other columns are its inputs.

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

    def discriminate(
        self,
        numerator: Statistics,
        denominator: Statistics,
        constraints: Constraints,
        step: ExtendedStep,
    ) -> Softmaxes:
        """Climb the difference, under a curvature that exceeds both terms' own."""
        weight = step.smoothing * step.caution
        sums = {k: (numerator[k] + denominator[k]) * weight for k in numerator}
        sums["gate_slope"] = numerator["gate_slope"] - denominator["gate_slope"]
        return self.update(sums, constraints)

    def log_prior(self, constraints: Constraints) -> float:
        return self.gate.log_prior(constraints)

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        unseen = np.arange(self.gate.allowed.shape[1]) >= self.n_tokens
        found: list[Any] = self.gate.parameters()
        return [
            replace(p, fixed=p.fixed | unseen.reshape(-1, *[1] * (p.value.ndim - 2)))
            for p in found
        ]

    def probabilities(self, block: Sequences) -> Array:
        """Return those of the known tokens, of shape (n_states, n_frames, n_tokens)."""
        known = np.arange(self.gate.allowed.shape[1]) < self.n_tokens
        gate = replace(self.gate, allowed=self.gate.allowed & known)
        return np.exp(gate.logs(block)[:, : self.n_tokens]).mT

    def moments(self) -> tuple[Array, Array]:
        """Return those of each known token's indicator, at the mean inputs."""
        probabilities = self.gate.at_centre()[:, : self.n_tokens]
        return probabilities, probabilities * (1 - probabilities)

    def expected(self, block: Sequences, states: Array) -> tuple[Array, Array]:
        probabilities = self.probabilities(block)
        return mixed_moments(states, probabilities, probabilities * (1 - probabilities))

    def cdf(self, block: Sequences) -> Array:
        probabilities = np.exp(self.gate.logs(block)).mT
        return token_cdf(probabilities, block.frames[:, self.column])

    def impute(self, block: Sequences, posteriors: Array) -> Array:
        """Fill each gap with the code of its likeliest known token."""
        frames, best = block.frames.copy(), self.expected(block, posteriors.T)[0]
        gaps = np.isnan(frames[:, self.column])
        frames[gaps, self.column] = best[gaps].argmax(axis=1)
        return frames

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        return draw_rows(self.moments()[0], states, rng)[:, None]

    def simulate(
        self, block: Sequences, states: Array, rng: np.random.Generator
    ) -> Array:
        logs = self.gate.logs(block)[states, : self.n_tokens, np.arange(len(states))]
        return (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)[:, None]
