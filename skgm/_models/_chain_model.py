"""A hidden chain over an emission."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from .._chains import Ending, LongPass, MarkovChain
from .._data import Array, Sequences
from .._emissions import Emission
from .._training import Rules, Statistics, parallel_map, sum_statistics
from ._model import Model

# A sequence whose tables would hold more numbers than this is taken in pieces.
_LONG_CELLS = 3_000_000


class _Piece(NamedTuple):
    window: Sequences
    posteriors: Array
    memo: Any
    transitions: Array


class ChainModel(Model):
    def __init__(self, chain: MarkovChain, emission: Emission) -> None:
        super().__init__(emission)
        self.chain = chain

    @property
    def width(self) -> int:
        return self.emission.width + 2 * self.chain.n_states

    def arrays(self) -> dict[str, Array]:
        return self.chain.arrays() | self.emission.arrays()

    def _is_long(self, block: Sequences) -> bool:
        return len(block) == 1 and block.n_frames * self.width > _LONG_CELLS

    def _table(self, block: Sequences) -> Array:
        return self.emission.score(block)[0]

    def _read_tables(
        self, block: Sequences, read: Callable[[Iterator[Array]], Any]
    ) -> Any:
        """Pass `read` the block's table or, if it is long, those of its pieces."""
        if self._is_long(block):
            return parallel_map(self._table, block.windows(self.width), read)
        return read(iter([self._table(block)]))

    def log_likelihoods(self, block: Sequences) -> tuple[Array, Array]:
        ending: Ending = self._read_tables(
            block, lambda tables: self.chain.likelihood(tables, block.offsets)
        )
        return ending.log_likelihoods, ending.finished

    def viterbi(self, block: Sequences) -> tuple[Array, Array]:
        """Return the best paths' log probabilities, and the state of each frame."""
        return self._read_tables(block, lambda t: self.chain.viterbi(t, block.offsets))

    def posteriors(self, block: Sequences) -> Array:
        """Return weighted state posteriors, of shape (n_frames, n_states)."""
        if self._is_long(block):
            parts = self._smooth_long(block, lambda piece: piece.posteriors.T, list)[0]
            return np.ascontiguousarray(np.concatenate(parts))
        return self.chain.smooth(self._table(block), block, pooled=True)[0].T.copy()

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        if self._is_long(block):
            statistics, long_pass = self._smooth_long(
                block, self._accumulate, sum_statistics
            )
            return statistics | long_pass.statistics()
        table, memo = self.emission.score(block)
        posteriors, statistics = self.chain.smooth(table, block, pooled)
        return statistics | self.emission.statistics(block, posteriors, memo, pooled)

    def _accumulate(self, piece: _Piece) -> Statistics:
        statistics = self.emission.statistics(
            piece.window, piece.posteriors, piece.memo, True
        )
        return statistics | {"transitions": piece.transitions}

    def _smooth_long(
        self,
        block: Sequences,
        use: Callable[[_Piece], Any],
        consume: Callable[[Iterator[Any]], Any],
    ) -> tuple[Any, LongPass]:
        """Smooth one long sequence piece by piece, from checkpoints at the joins."""
        windows = list(block.windows(self.width))

        def table_of(index: int) -> Array:
            return self._table(windows[index].fresh())

        long_pass = LongPass(self.chain, table_of, len(windows), block.weights)

        def smooth(index: int) -> Any:
            window = windows[index].fresh()
            table, memo = self.emission.score(window)
            posteriors, transitions = long_pass.smooth(index, table)
            return use(_Piece(window, posteriors, memo, transitions))

        return parallel_map(smooth, range(len(windows)), consume), long_pass

    def update(self, statistics: Statistics, rules: Rules) -> Self:
        model = super().update(statistics, rules)
        model.chain = self.chain.update(statistics, rules)
        return model

    def n_parameters(self, frozen: frozenset[str]) -> int:
        return self.chain.n_parameters(frozen) + super().n_parameters(frozen)

    def gradient(self, statistics: Statistics, name: str, natural: bool) -> Array:
        if name == "transmat":
            return self.chain.gradient(statistics)
        return super().gradient(statistics, name, natural)

    def gradient_labels(self, features: list[str]) -> dict[str, list[str]]:
        return super().gradient_labels(features) | {
            "transmat": self.chain.gradient_labels()
        }
