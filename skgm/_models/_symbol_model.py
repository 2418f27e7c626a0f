"""A shorter way through the E-step of a dense chain over symbols."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from .._chains import Ending, safe_log
from .._data import Sequences
from .._emissions import Categorical
from .._jit import dense_chain, symbols
from .._training import Statistics
from ._chain_model import ChainModel

# A run's tables should fit in a core's own cache.
_RUN_CELLS = 28_000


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
        codes, shares = emission.codes(block), emission.by_symbol
        sums, moves = np.zeros((1, *shares.shape)), np.zeros(graph.transmat.shape)
        starts, endings = np.zeros(chain.n_states), []
        marks = np.arange(0, block.n_frames, _RUN_CELLS // chain.n_states)
        cuts = np.union1d(np.searchsorted(block.offsets, marks), len(block)).tolist()
        for first, stop in pairwise(cuts):
            run = codes[block.offsets[first] : block.offsets[stop]]
            offsets = block.offsets[first : stop + 1] - block.offsets[first]
            scores, ends = shares.take(run, axis=0), offsets[1:] - 1
            scores[offsets[:-1]] *= chain.startprob
            last = safe_log(scores[ends])
            exact, ratios, log_scales = dense_chain.forward(
                scores, np.zeros(len(run)), offsets, graph.padded, graph.enterable
            )
            if not exact:
                return None
            ending = chain.finish(last + safe_log(ratios[ends]) + log_scales[:, None])
            weights, backward = block.weights[first:stop], graph.reversed.padded
            posteriors = dense_chain.backward(
                scores, ratios, offsets, weights, backward, ending.final
            )
            moves += scores[:-1].T @ ratios[1:]
            starts += posteriors[:, offsets[:-1]].sum(axis=1)
            symbols.tally(posteriors, run, np.array([0, len(run)]), sums)
            endings.append(ending)
        ending = Ending(*map(np.concatenate, zip(*endings)))
        statistics = {
            "log_likelihood": ending.log_likelihoods[None] @ block.weights,
            "starts": starts[None],
            "exits": chain.exits(ending, block.weights).sum(axis=0, keepdims=True),
            "transitions": moves[None, graph.sources, graph.targets]
            * graph.probabilities,
            "symbols": sums[:, :-1].transpose(0, 2, 1),
        }
        return statistics | {"counts": chain.occupancy(statistics)[None]}
