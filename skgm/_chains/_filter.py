"""Filtering, fixed-lag smoothing and prediction, in constant memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._jit import causal
from .._training import Outlook

_MAX_LAG_CELLS = 100_000_000


def check_lag(lag: int, n_cells: int) -> int:
    """Accept a lag, if so many frames of `n_cells` numbers each can be kept."""
    if lag * max(n_cells, 1) > _MAX_LAG_CELLS:
        raise ValueError(
            f"lag={lag} times {n_cells} transitions is over the limit of "
            f"{_MAX_LAG_CELLS}."
        )
    return lag


class Filter:
    """The running state of one sequence under a `MarkovChain`, as plain data.

    Without a lag it can follow a block's sequences side by side, with a row for each.
    """

    def __init__(self, chain: Any, lag: int = 0) -> None:
        n_edges = len(chain.graph.sources)
        check_lag(lag, n_edges)
        self.chain, self.n_seen = chain, 0
        self.log_predicted = chain.log_start.copy()
        self.log_filtered = chain.log_start.copy()
        self.ring = np.zeros((lag + 1, n_edges if lag else 0))

    @classmethod
    def resume(cls, chain: Any, log_predicted: Array) -> Filter:
        """Start from log P(next state | past)."""
        running = cls(chain)
        running.log_predicted = log_predicted.copy()
        return running

    def advance(
        self, table: Array, offsets: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Return log filters, the posteriors now due, and each frame's score."""
        graph, waiting = self.chain.graph, max(len(self.ring) - 1 - self.n_seen, 0)
        offsets = np.array([0, table.shape[1]]) if offsets is None else offsets
        if len(offsets) > 2 and self.log_predicted.ndim == 1:
            self.log_predicted = np.tile(self.log_predicted, (len(offsets) - 1, 1))
        filtered, lagged, scores = causal.advance(
            np.ascontiguousarray(table),
            offsets,
            self.n_seen,
            self.log_predicted.reshape(-1, len(table)),
            graph.edges,
            graph.probabilities,
            self.ring,
        )
        self.n_seen += len(scores)
        self.log_filtered = filtered[-1].copy()
        return filtered, lagged[waiting:], scores

    def step(self, table: Array, window: Sequences) -> tuple[Array, Array]:
        """Take a window's table. Return the posteriors now due, and its scores."""
        return self.advance(table, window.offsets)[1:]

    def restore(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)

    def final(self) -> Array:
        """Return the latest frame's posterior, given that the sequence ends there."""
        return self.chain.finish(self.log_filtered[None]).final[0]

    def pending(self) -> Array:
        """Return the posteriors not yet due, given that the sequence ends here."""
        rows = np.empty((min(len(self.ring) - 1, self.n_seen), self.chain.n_states))
        rows[-1:] = self.final()
        for back in range(1, len(rows)):
            conditionals = self.ring[(self.n_seen - 1 - back) % len(self.ring)]
            rows[-1 - back] = causal.step_back(
                rows[-back], conditionals, self.chain.graph.edges
            )
        return rows

    def outlook(self, future: Sequences) -> Outlook:
        """Look at each next frame, given that the sequence gets there."""
        blank = np.zeros((self.chain.n_states, future.n_frames))
        states, scores = Filter.resume(self.chain, self.log_predicted).step(
            blank, future
        )
        if scores.min() == -np.inf:
            raise ValueError(
                f"The chain must exit within {future.times[scores.argmin()]} more "
                f"frames, so it has no forecast for n_steps={future.lengths[0]}."
            )
        return Outlook(states, lambda _: self.chain.transmat)
