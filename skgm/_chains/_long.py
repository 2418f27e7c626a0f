"""Forward-backward for one long sequence, in memory that does not grow with it.

Given the forward and backward messages at the joins, every piece can be smoothed by
itself. A chain that mixes forgets its past, so a few frames around a join usually
settle them. Otherwise a forward and a backward sweep find them, side by side.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._data import Array
from .._training import Statistics, parallel_map
from ._markov import MarkovChain

_FIRST_REACH = 64
_BATCH_CELLS = 50_000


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
        if not self.chain.graph.dense or self.bounds[1] < _FIRST_REACH:
            return None
        joins, n_states = self.bounds[1:-1], self.chain.n_states
        size = max(_BATCH_CELLS // (_FIRST_REACH * n_states**2), 1)
        found: list[tuple[Array, Array]] = []
        # Mostly Python's own work, which threads would only slow.
        for start in range(0, len(joins), size):
            batch = joins[start : start + size]
            near = {t: self.table_of(t - _FIRST_REACH, t + _FIRST_REACH) for t in batch}
            before = self._settle(near, False)
            if not before or not (after := self._settle(near, True)):
                return None
            found += zip(before, after)
        return found

    def _settle(self, joins: dict[int, Array], backward: bool) -> list[Array] | None:
        """Return the messages at some joins, unless one depends on distant frames.

        Each join comes with the scores of the nearest frames on both sides.
        """
        chain, end, reach = self.chain, self.bounds[-1], _FIRST_REACH
        graph = chain.graph.reversed if backward else chain.graph
        messages: dict[int, Array] = {}
        while left := [join for join in joins if join not in messages]:
            # Beyond this, starting from every state costs more than a sweep.
            if reach * chain.n_states > self.bounds[1]:
                return None
            if backward and left[-1] + reach >= end:
                rest = graph.sweep([self._table(left[-1], end, True)], chain.log_end)
                if not np.isfinite(rest[0][0]).all():
                    return None
                messages[left[-1]] = rest[0][0]
                continue
            if reach == _FIRST_REACH:
                side = slice(None, reach - 1, -1) if backward else slice(reach)
                tables = [joins[join][:, side] for join in left]
            else:
                starts = [join if backward else join - reach for join in left]
                tables = [self._table(t, t + reach, backward) for t in starts]
            settled = graph.settle(tables)
            messages |= {j: m for j, m in zip(left, settled) if m is not None}
            reach *= 4
        return [messages[join] for join in joins]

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
            if (peak := logs.max()) > -np.inf:
                moves = np.exp(logs - peak)
                transitions += moves * (weights / moves.sum())
        return posteriors, {
            "log_likelihood": gain * weights,
            "starts": posteriors[None, :, 0] * (index == 0),
            "transitions": transitions,
            "exits": exits,
        }
