"""Forward-backward for one long sequence, in memory that does not grow with it.

A forward and a backward sweep run side by side and keep only their messages at the
joins between pieces. Given those, every piece can be smoothed by itself.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from .._data import Array
from .._training import Statistics, parallel_map
from ._markov import MarkovChain


class LongPass:
    """The checkpoints of a sequence whose pieces have the tables `table_of(index)`."""

    def __init__(
        self,
        chain: MarkovChain,
        table_of: Callable[[int], Array],
        n_pieces: int,
        weights: Array,
    ) -> None:
        self.chain, self.weights = chain, weights
        graph, order = chain.graph, range(n_pieces)

        def sweep_forward() -> tuple[list[Array], float]:
            return graph.sweep(map(table_of, order), chain.log_start)

        def sweep_backward(log_end: Array = chain.log_end) -> tuple[list[Array], float]:
            tables = (table_of(index)[:, ::-1].copy() for index in reversed(order))
            return graph.reversed.sweep(tables, log_end)

        (self._forward, shift), (backward, _) = parallel_map(
            lambda sweep: sweep(), [sweep_forward, sweep_backward]
        )
        self._ending = chain.finish(self._forward[-1][None] + shift)
        if not self._ending.finished[0]:
            backward, _ = sweep_backward(np.zeros(chain.n_states))
        # Entry k is log p(pieces from k on | the first state of piece k).
        self._backward = backward[::-1]

    def smooth(self, index: int, table: Array) -> tuple[Array, Array]:
        """Return a piece's weighted posteriors and its edge counts, entry included."""
        chain, graph = self.chain, self.chain.graph
        log_start = graph.step(self._forward[index - 1]) if index else chain.log_start
        trellis = graph.forward(table, np.array([0, table.shape[1]]), log_start)
        final = self._ending.final
        if index + 1 < len(self._backward):
            log_end = graph.reversed.step(self._backward[index + 1])
            final = chain.finish(trellis.last, log_end).final
        posteriors, transitions = trellis.backward(final, self.weights, pooled=True)
        if index:
            transitions += self._shares(
                self._forward[index - 1][graph.sources]
                + graph.log_probabilities
                + self._backward[index][graph.targets]
            )
        return posteriors, transitions

    def statistics(self) -> Statistics:
        """Return those of the chain's statistics that belong to no piece."""
        return {
            "log_likelihood": self._ending.log_likelihoods * self.weights,
            "starts": self._shares(self.chain.log_start + self._backward[0])[None],
            "exits": self.chain.exits(self._ending, self.weights),
        }

    def _shares(self, logs: Array) -> Array:
        return (
            softmax(logs) * self.weights
            if logs.max() > -np.inf
            else np.zeros(len(logs))
        )
