"""The semi-Markov chain that is met in its long run, part of the way into a segment."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from .._data import Array, Sequences
from .._training import Constraints, Parameter, Statistics
from ._chain import DAMPINGS
from ._durations import Durations
from ._long_run import balance_gradient, log_balance
from ._markov import MarkovChain
from ._semi_markov import SegmentPass, SemiMarkovChain
from ._trellis import safe_log


class EquilibriumChain(SemiMarkovChain):
    """The first frame falls in a state by its share of the time, and at any age.

    Statistics count the first segment at its full, hidden length. Its probability is
    then that of any segment, times `entries` over `cycle`, the mean length of one.
    """

    stationary = True

    def __init__(self, steps: MarkovChain, durations: Durations) -> None:
        self.entries, means = np.exp(log_balance(steps.transmat)), durations.means()
        self.cycle = self.entries @ means
        startprob = np.maximum(self.entries * means / self.cycle, 1e-300)
        super().__init__(
            MarkovChain(startprob, steps.transmat, steps.endprob), durations
        )
        # What is left of the first segment is distributed as its age is.
        self.first_lengths = durations.survival / means[:, None]
        self.first_lengths[:, -1] /= 1 - durations.stay
        self.first_ages = self.first_lengths

    def forward(
        self, cells: Array, tails: Array, block: Sequences, best: bool = False
    ) -> SegmentPass:
        first = cells[:, block.offsets[:-1]] + safe_log(self.first_lengths)[:, None]
        cells += self.durations.log_table[:, None]
        cells[:, block.offsets[:-1]] = first
        return self._forward(cells, tails, block, np.zeros(self.first_ages.shape), best)

    def backward(self, run: SegmentPass, block: Sequences, pooled: bool) -> Statistics:
        statistics, durations = super().backward(run, block, pooled), self.durations
        seen = run.cells[:, block.offsets[:-1]].swapaxes(0, 1)
        seen = seen.sum(axis=0, keepdims=True) if pooled else seen
        whole = durations.table * (seen / durations.survival).cumsum(axis=2)
        statistics["lengths"] += whole - seen
        statistics["tails"][..., 0] += seen[..., -1] * self._tail_frames
        return statistics

    @cached_property
    def _tail_frames(self) -> Array:
        return self.durations.stay / (1 - self.durations.stay)

    def _of_starts(self, n_starts: Array) -> Statistics:
        """Return counts whose gradient is that of n_starts * log(cycle)."""
        durations, each = self.durations, n_starts[:, None] * self.entries / self.cycle
        lengths = durations.table * np.arange(1, self.longest + 1)
        lengths[:, -1] += (beyond := durations.table[:, -1] * self._tail_frames)
        stays = np.column_stack([beyond / (1 - durations.stay), 0 * beyond])
        return {"lengths": each[..., None] * lengths, "tails": each[..., None] * stays}

    def _with_start(self, statistics: Statistics) -> Statistics:
        """Return counts, some negative, whose gradient includes that of the start."""
        n_starts, graph = statistics["starts"].sum(axis=1), self.steps.graph
        excess = statistics["starts"] - n_starts[:, None] * self.startprob
        moves = balance_gradient(self.steps.transmat, self.entries, excess)
        own = {k: statistics[k] - v for k, v in self._of_starts(n_starts).items()}
        own["transitions"] = (
            statistics["transitions"] + moves[:, graph.sources, graph.targets]
        )
        return statistics | own

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        own = (p for p in self._parameters() if p.name != "startprob")
        return [parameter.reading(self._with_start) for parameter in own]

    def own_statistics(self, occupancy: Array, batch: Statistics) -> Statistics:
        own, n_starts = super().own_statistics(occupancy, batch), batch["starts"].sum(1)
        own |= {k: own[k] + v for k, v in self._of_starts(n_starts).items()}
        return own | {"starts": n_starts[:, None] * self.startprob}

    def _tables(self) -> dict[str, tuple[Array, Array]]:
        """Return the probability of what each statistic counts, and its state."""
        durations, graph = self.durations, self.steps.graph
        states = np.arange(self.n_states)[:, None]
        return {
            "transitions": (graph.probabilities, graph.sources),
            "lengths": (durations.table, states.repeat(self.longest, 1)),
            "tails": (np.exp(durations.log_tail), states.repeat(2, 1)),
        }

    def _expected(self, statistics: Statistics, constraints: Constraints) -> float:
        """Return the expected log probability of the paths, which EM must raise."""
        total = xlogy(statistics["starts"], self.entries / self.cycle).sum()
        for name, (probabilities, _) in self._tables().items():
            total += xlogy(statistics[name], probabilities).sum()
        return total + self.log_prior(constraints)

    def update(
        self, statistics: Statistics, constraints: Constraints
    ) -> EquilibriumChain:
        """Add the chain's own counts, as extended Baum-Welch does, until it gains."""
        held = replace(constraints, frozen=constraints.frozen | {"startprob"})
        counts, n_starts = self._with_start(statistics), statistics["starts"].sum()
        least = self._expected(statistics, constraints) - 1e-10 * n_starts
        for damping in np.append(0.0, DAMPINGS) * n_starts:
            damped = dict(counts)
            for name, (probabilities, states) in self._tables().items():
                added = np.full(self.n_states, damping)
                # A family of lengths reads only totals, so its counts may be negative.
                if name != "lengths" or self.durations.family == "free":
                    deficits = -counts[name][0] / np.maximum(probabilities, 1e-300)
                    np.maximum.at(added, states, damping + 2 * deficits)
                damped[name] = counts[name] + added[states] * probabilities
            free = self._update(damped, held)
            chain = EquilibriumChain(free.steps, free.durations)
            if chain._expected(statistics, constraints) >= least:
                return chain
        return self
