"""Filtering, fixed-lag smoothing and prediction, in constant memory."""

from __future__ import annotations

import numpy as np

from .._data import Array
from .._jit import causal
from ._markov import MarkovChain

_MAX_LAG_CELLS = 100_000_000


class Filter:
    """The running state of one sequence. All but `chain` is plain data."""

    def __init__(self, chain: MarkovChain, lag: int = 0) -> None:
        n_edges = len(chain.graph.sources)
        if lag * max(n_edges, 1) > _MAX_LAG_CELLS:
            raise ValueError(
                f"lag={lag} times {n_edges} transitions is over the limit of "
                f"{_MAX_LAG_CELLS}."
            )
        self.chain, self.n_seen = chain, 0
        self.log_predicted = chain.log_start.copy()
        self.log_filtered = chain.log_start.copy()
        self.ring = np.zeros((lag + 1, n_edges if lag else 0))

    @classmethod
    def resume(cls, chain: MarkovChain, log_predicted: Array) -> Filter:
        """Start from log P(next state | past)."""
        running = cls(chain)
        running.log_predicted = log_predicted.copy()
        return running

    def advance(self, table: Array) -> tuple[Array, Array, Array]:
        """Return log filters, the posteriors now due, and each frame's score."""
        graph, waiting = self.chain.graph, max(len(self.ring) - 1 - self.n_seen, 0)
        filtered, lagged, scores = causal.advance(
            np.ascontiguousarray(table),
            self.n_seen,
            self.log_predicted,
            graph.edges,
            graph.probabilities,
            self.ring,
        )
        self.n_seen += len(scores)
        self.log_filtered = filtered[-1].copy()
        return filtered, lagged[waiting:], scores

    def final(self) -> Array:
        """Return the latest frame's posterior, given that the sequence ends there."""
        return self.chain.finish(self.log_filtered[None]).final[0]

    def pending(self) -> Array:
        """Return the posteriors not yet due, given that the sequence ends here."""
        rows = np.empty((min(len(self.ring) - 1, self.n_seen), self.chain.n_states))
        rows[-1:] = self.final()
        for back in range(1, len(rows)):
            shares = self.ring[(self.n_seen - 1 - back) % len(self.ring)]
            rows[-1 - back] = causal.step_back(
                rows[-back], shares, self.chain.graph.edges
            )
        return rows

    def ahead(self, n_steps: int) -> Array:
        """Return each next frame's state probabilities, given that the frame comes."""
        blank = np.zeros((self.chain.n_states, n_steps))
        _, states, scores = self.resume(self.chain, self.log_predicted).advance(blank)
        if scores[-1] == -np.inf:
            raise ValueError(
                f"The chain must exit within {np.isfinite(scores).sum()} more frames, "
                f"so it has no forecast for n_steps={n_steps}."
            )
        return states
