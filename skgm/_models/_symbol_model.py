"""A shorter way through the E-step of a dense chain over symbols."""

from __future__ import annotations

import numpy as np

from .._chains import Chain, MarkovChain
from .._data import Sequences
from .._emissions import Categorical, Emission, SegmentEmission
from .._jit import aligned, dense_chain, padded
from .._training import Statistics
from ._chain_model import ChainModel
from ._segment_model import SegmentalModel


class SymbolChainModel(ChainModel):
    """Feeds probabilities straight to the scaled recursions, with no logs between.

    The symbols' counts may outweigh a block's other tables. So blocks are large, and
    are taken in short runs that add to one table of counts.
    """

    emission: Categorical

    @property
    def width(self) -> int:
        return self.chain.n_states

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        plain = pooled and block.states is None
        if plain and self.chain.graph.dense and not self._is_long(block):
            return self._scaled_statistics(block) or super().statistics(block)
        return super().statistics(block, pooled)

    def _scaled_statistics(self, block: Sequences) -> Statistics | None:
        """Return None if scaling would not be exact."""
        chain, graph, emission = self.chain, self.chain.graph, self.emission
        n_states, exits = chain.n_states, chain.has_exits
        starts, ends = aligned(1, n_states), aligned(1, n_states)
        moves = aligned(n_states, n_states)[None]
        symbols = aligned(emission.n_symbols + 1, n_states)
        log_likelihood = dense_chain.count_symbols(
            emission.codes(block),
            block.offsets,
            block.weights,
            emission.by_symbol,
            (
                padded(np.array([chain.startprob])),
                np.array([chain.endprob if exits else np.ones(n_states)]),
                graph.padded,
                graph.reversed.padded,
                graph.enterable,
            ),
            (starts, ends, moves, symbols),
        )
        if np.isnan(log_likelihood):
            return None
        statistics = {
            "log_likelihood": np.array([log_likelihood]),
            "starts": starts[:, :n_states],
            "exits": ends[:, :n_states] * exits,
            "transitions": moves[:, graph.sources, graph.targets] * graph.probabilities,
            "symbols": symbols[None, :-1, :n_states].transpose(0, 2, 1),
        }
        return statistics | {"counts": chain.occupancy(statistics)[None]}


def chain_model(chain: Chain, emission: Emission) -> ChainModel:
    """Join a chain to an emission, by the shortest way that suits them."""
    if isinstance(emission, SegmentEmission):
        return SegmentalModel(chain, emission)
    short = type(emission) is Categorical and type(chain) is MarkovChain
    return (SymbolChainModel if short else ChainModel)(chain, emission)
