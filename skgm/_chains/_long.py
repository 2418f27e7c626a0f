"""Forward-backward for one long sequence, in memory that does not grow with it.

Given the forward and backward messages at the joins, every piece can be smoothed by
itself. A chain that mixes forgets its past, so a few frames around a join usually
settle them. Otherwise a forward and a backward sweep find them, side by side.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from .._data import Array
from .._training import Statistics, parallel_map
from ._markov import MarkovChain
from ._trellis import Graph

_FIRST_REACH = 64


class LongPass:
    """The checkpoints of a sequence that is cut at `bounds`.

    `table_of(start, stop)` scores a run of its frames. Messages are logs up to a shift,
    and both include the scores of the frame that they stand at.
    """

    def __init__(
        self,
        chain: MarkovChain,
        table_of: Callable[[int, int], Array],
        bounds: list[int],
        weights: Array,
    ) -> None:
        self.chain, self.table_of, self.bounds = chain, table_of, bounds
        self.weights, self.n_pieces = weights, len(bounds) - 1
        self._joins = self._settled_joins() or self._swept_joins()

    def _table(self, start: int, stop: int, backward: bool) -> Array:
        table = self.table_of(start, stop)
        return table[:, ::-1].copy() if backward else table

    def _settled_joins(self) -> list[tuple[Array, Array]] | None:
        graph, size, end = self.chain.graph, self.bounds[1], self.bounds[-1]
        failed = not graph.dense

        def settle(graph: Graph, join: int, backward: bool) -> Array | None:
            nonlocal failed
            reach = _FIRST_REACH
            # Beyond this, starting from every state costs more than a sweep.
            while not failed and reach * self.chain.n_states <= size:
                if backward and join + reach >= end:
                    tables = [self._table(join, end, True)]
                    rest = graph.sweep(tables, self.chain.log_end)[0][0]
                    return rest if np.isfinite(rest).all() else None
                start = join if backward else join - reach
                message = graph.settle(self._table(start, start + reach, backward))
                if message is not None:
                    return message
                reach *= 4
            failed = True
            return None

        def both(join: int) -> tuple[Array | None, Array | None]:
            return settle(graph, join, False), settle(graph.reversed, join, True)

        # Mostly Python's own work, which threads would only slow.
        joins = [both(join) for join in self.bounds[1:-1]]
        known = [(f, b) for f, b in joins if f is not None and b is not None]
        return known if len(known) == len(joins) else None

    def _swept_joins(self) -> list[tuple[Array, Array]]:
        chain, pieces = self.chain, list(zip(self.bounds, self.bounds[1:]))

        def forward() -> list[Array]:
            tables = (self._table(*piece, False) for piece in pieces)
            return chain.graph.sweep(tables, chain.log_start)[0]

        def backward(log_end: Array = chain.log_end) -> list[Array]:
            tables = (self._table(*piece, True) for piece in pieces[:0:-1])
            return chain.graph.reversed.sweep(tables, log_end)[0][::-1]

        before, after = parallel_map(lambda sweep: sweep(), [forward, backward])
        if not chain.finish(before[-1][None]).finished[0]:
            after = backward(np.zeros(chain.n_states))
        return list(zip(before, after))

    def smooth(self, index: int, table: Array) -> tuple[Array, Statistics]:
        """Return a piece's weighted posteriors and its share of the statistics."""
        chain, graph, weights = self.chain, self.chain.graph, self.weights
        log_start = graph.step(self._joins[index - 1][0]) if index else chain.log_start
        trellis = graph.forward(table, np.array([0, table.shape[1]]), log_start)
        if index + 1 == self.n_pieces:
            ending = chain.finish(trellis.last)
            gain, exits = ending.log_likelihoods, chain.exits(ending, weights)
        else:
            log_end = graph.reversed.step(self._joins[index][1])
            ending = chain.finish(trellis.last, log_end)
            # The next piece starts from this vector with its peak moved to 0.
            gain, exits = trellis.last.max(axis=1), np.zeros((1, chain.n_states))
        posteriors, transitions = trellis.backward(ending.final, weights, pooled=True)
        if index:
            before, after = self._joins[index - 1]
            logs = (
                before[graph.sources] + graph.log_probabilities + after[graph.targets]
            )
            if logs.max() > -np.inf:
                transitions += softmax(logs) * weights
        return posteriors, {
            "log_likelihood": gain * weights,
            "starts": posteriors[None, :, 0] * (index == 0),
            "transitions": transitions,
            "exits": exits,
        }
