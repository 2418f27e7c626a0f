"""A hidden chain over an emission."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from .._chains import Chain, Ending, LongPass, MarkovChain, safe_log
from .._data import Array, Sequences
from .._emissions import Emission
from .._training import (
    Constraints,
    Parameter,
    Statistics,
    parallel_map,
    sum_statistics,
)
from ._causal import CausalFilter, ChainFilter
from ._model import Model

# A sequence whose tables would hold more numbers than this is taken in pieces.
_LONG_CELLS = 2_000_000


def clamp(table: Array, block: Sequences) -> Array:
    """Rule out, in place, all but the known state of each labelled frame."""
    if block.states is not None:
        others = block.states != np.arange(len(table))[:, None]
        table[others & (block.states >= 0)] = -np.inf
    return table


class ChainModel(Model):
    """Any chain over any emission. `constants` are arrays that training leaves."""

    chain: Any
    constants: Mapping[str, Array] = MappingProxyType({})

    def __init__(self, chain: Chain, emission: Emission) -> None:
        super().__init__(emission)
        self.chain = chain

    @property
    def width(self) -> int:
        return self.emission.width + self.chain.width

    def arrays(self) -> dict[str, Array]:
        return {**self.chain.arrays(), **self.emission.arrays(), **self.constants}

    def _is_long(self, block: Sequences) -> bool:
        # The recursions pad their rows, so even two states make wide tables.
        return len(block) == 1 and block.n_frames * max(self.width, 32) > _LONG_CELLS

    @property
    def has_higher_derivatives(self) -> bool:
        return type(self.chain) is MarkovChain and not self.chain.stationary

    def causal(self, lag: int = 0) -> CausalFilter:
        return ChainFilter(self, lag)

    def caught_up(self, part: Sequences) -> CausalFilter:
        chain, running = self.chain, self.causal()
        is_plain = type(chain) is MarkovChain and not chain.has_exits
        if is_plain and isinstance(running, ChainFilter):
            # Only the last filter is needed, which the likelihood finds sooner.
            ending = self._read_tables(part, lambda t: chain.likelihood(t, part))
            if ending.log_likelihoods.min() > -np.inf:
                running.restore(
                    {"log_predicted": safe_log(ending.final @ chain.transmat)}
                )
                return running
        return super().caught_up(part)

    def reader(self, one: Sequences) -> Callable[[int, int], Array]:
        """Return the function that scores a run of the frames of one sequence."""
        return lambda start, stop: self._table(one.window(start, stop))

    def cells(self, block: Sequences) -> tuple[Array, Array]:
        """Return the scores of whole segments, for a chain that has them."""
        return self.chain.cells(self._table(block), block)

    def _table(self, block: Sequences) -> Array:
        return self._score(block)[0]

    def _score(self, block: Sequences) -> tuple[Array, Any]:
        table, memo = self.emission.score(block)
        return clamp(table, block), memo

    def _read_tables(
        self, block: Sequences, read: Callable[[Iterator[Array]], Any]
    ) -> Any:
        """Pass `read` the block's table or, if it is long, those of its pieces."""
        if self._is_long(block):
            return parallel_map(self._table, block.windows(self.width), read)
        return read(iter([self._table(block)]))

    def log_likelihoods(self, block: Sequences) -> tuple[Array, Array]:
        ending: Ending = self._read_tables(
            block, lambda tables: self.chain.likelihood(tables, block)
        )
        return ending.log_likelihoods, ending.finished

    def viterbi(self, block: Sequences) -> tuple[Array, Array]:
        """Return the best paths' log probabilities, and the state of each frame."""
        return self._read_tables(block, lambda t: self.chain.viterbi(t, block))

    def posteriors(self, block: Sequences) -> Array:
        """Return weighted state posteriors, of shape (n_frames, n_states)."""
        parts = self._smooth(block, True, lambda _, posteriors, *__: posteriors.T, list)
        return np.ascontiguousarray(np.concatenate(parts))

    def impute(self, block: Sequences) -> Array:
        def fill(part: Sequences, posteriors: Array, *_: Any) -> Array:
            return self.emission.impute(part, posteriors)

        return np.concatenate(self._smooth(block, True, fill, list))

    def is_solved_in_one_step(self, data: Sequences) -> bool:
        if data.states is None or data.has_missing:
            return False
        closed = self.emission.closed_form and self.chain.closed_form
        return closed and bool(data.states.min() >= 0)

    def own_statistics(self, occupancy: Array, statistics: Statistics) -> Statistics:
        own = self.chain.own_statistics(occupancy, statistics)
        return super().own_statistics(occupancy, statistics) | own

    def occupancy(self, statistics: Statistics) -> Array:
        return self.chain.occupancy(statistics)

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        def add_emission(
            part: Sequences, posteriors: Array, own: Statistics, memo: Any
        ) -> Statistics:
            return own | self.emission.statistics(part, posteriors, memo, pooled)

        return self._smooth(block, pooled, add_emission, sum_statistics)

    def _smooth(
        self,
        block: Sequences,
        pooled: bool,
        use: Callable[[Sequences, Array, Statistics, Any], Any],
        consume: Callable[[Iterator[Any]], Any],
    ) -> Any:
        """Consume use(part, posteriors, the chain's statistics, the emission's memo).

        The parts are the pieces of a long sequence, or else the block alone.
        """
        if not self._is_long(block):
            table, memo = self._score(block)
            posteriors, own = self.chain.smooth(table, block, pooled)
            return consume(iter([use(block, posteriors, own, memo)]))
        sizes = [window.n_frames for window in block.windows(self.width)]
        bounds = list(accumulate(sizes, initial=0))
        long_pass: Any
        if isinstance(self.chain, MarkovChain):
            long_pass = LongPass(self.chain, self.reader(block), bounds, block.weights)
        else:
            table = self._read_tables(block, lambda tables: np.hstack([*tables]))
            posteriors, own = self.chain.smooth(table, block, pooled)
            long_pass = _WholePass(posteriors, own, bounds)

        def smooth(index: int) -> Any:
            window = block.window(bounds[index], bounds[index + 1])
            table, memo = self._score(window)
            posteriors, own = long_pass.smooth(index, table)
            return use(window, posteriors, own, memo)

        return parallel_map(smooth, range(len(sizes)), consume)

    def log_prior(self, constraints: Constraints) -> float:
        total = super().log_prior(constraints) + self.chain.log_prior(constraints)
        for block, _, table, _ in self._prior_blocks(constraints):
            total += float(np.where(table > -np.inf, table, 0).sum(0) @ block.weights)
        return total

    def _prior_blocks(self, constraints: Constraints) -> Iterator[tuple[Any, ...]]:
        """Yield blocks of the prior's frames, with posteriors, scores and memos."""
        if constraints.prior_frames is not None:
            for block in constraints.prior_frames.blocks(self.width):
                table, memo = self.emission.score(block)
                # A state takes no share of a frame that it rules out.
                yield block, (table > -np.inf) * block.weights, table, memo

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        for block, posteriors, _, memo in self._prior_blocks(constraints):
            added = self.emission.statistics(block, posteriors, memo, True)
            statistics = statistics | {k: statistics[k] + v for k, v in added.items()}
        model = super().update(statistics, constraints)
        model.chain = self.chain.update(statistics, constraints)
        return model

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        found = self.emission.parameters(frozen) + self.chain.parameters()
        # Score spaces take the first kind by default, which should not be a slow one.
        return sorted(found, key=lambda parameter: not parameter.pools)


class _WholePass(NamedTuple):
    """Deals out, as `LongPass` does, the result of a chain that takes no pieces."""

    posteriors: Array
    statistics: Statistics
    bounds: list[int]

    def smooth(self, index: int, table: Array) -> tuple[Array, Statistics]:
        own = self.posteriors[:, self.bounds[index] : self.bounds[index + 1]]
        return np.ascontiguousarray(own), {} if index else self.statistics
