"""The methods by which a recogniser decodes."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base import by_partition
from .._data import Array, Sequences, ragged
from .._emissions import Mixture
from .._training import parallel_map, warn_user
from ._lattice import Lattice
from ._scoring import state_table
from ._search import Search
from ._search_settings import check_beam, prepare_search
from ._stream import WordStream

# Searching costs far more a frame than scoring, so threads get small blocks.
_BLOCK_UTTERANCES = 4


def _warn_of_failures(failed: list[bool]) -> None:
    indices = np.flatnonzero(failed)
    if len(indices):
        named = ", ".join(map(str, indices[:10])) + ", ..." * (len(indices) > 10)
        warn_user(
            f"No allowed word sequence fits {len(indices)} of {len(failed)} utterances "
            f"(index {named}), as happens when they are too short. They get no words.",
        )


class DecodingMixin:
    """Beam search, for an estimator with word models and a language model."""

    if TYPE_CHECKING:

        def _emission(self) -> Mixture: ...
        def _pack(self, X: Any, *, reset: bool) -> Sequences: ...

    def _search(self, X: Any, function: Callable[[Search, Array], Any]) -> list[Any]:
        emission, data = self._emission(), self._pack(X, reset=False)
        search = prepare_search(self)

        def run(block: Sequences) -> list[Any]:
            table = state_table(emission, block)
            return [function(search, table[:, a:b]) for a, b in pairwise(block.offsets)]

        blocks = parallel_map(run, data.blocks(emission.width, _BLOCK_UTTERANCES))
        return [result for block in blocks for result in block]

    @by_partition
    def predict(self, X: Any) -> Array:
        """Find the best words for each utterance.

        Parameters
        ----------
        X : sequences

        Returns
        -------
        words : object ndarray of shape (n_sequences,)
            A list of words for each. An utterance that no allowed word sequence fits
            gets an empty list, and a warning names it.
        """
        results = self._search(X, Search.best)
        _warn_of_failures([score == -np.inf for score, _ in results])
        return ragged([words for _, words in results])

    def decode(self, X: Any) -> tuple[Array, Array]:
        """Find the best words for each utterance, with their score.

        Parameters
        ----------
        X : sequences

        Returns
        -------
        scores : ndarray of shape (n_sequences,)
            The best path's acoustic log likelihood, plus `lm_scale` times its words'
            log probability, less `insertion_penalty` a word; -inf if there is none.
        words : object ndarray of shape (n_sequences,)
            As from `predict`.
        """
        scores, words = zip(*self._search(X, Search.best), strict=True)
        _warn_of_failures([score == -np.inf for score in scores])
        return np.array(scores), ragged(words)

    @by_partition
    def predict_lattices(self, X: Any, *, lattice_beam: float = 100.0) -> Array:
        """Find the best words for each utterance, and their close rivals.

        Parameters
        ----------
        X : sequences
        lattice_beam : float, default=100.0
            An arc needs a path that scores within this of the best. Only words that
            survive the search's own `beam` are candidates.

        Returns
        -------
        lattices : object ndarray of shape (n_sequences,)
            A `Lattice` for each, whose best path is that of `decode`. An utterance
            that no allowed word sequence fits gets one null arc, and a warning.

        Notes
        -----
        Nodes are states of the language model at times. Each arc has its word's
        language score, unscaled, and the acoustic score of its best alignment between
        its two times. Null arcs carry a silence, the price of leaving one out, or the
        end of the sentence. The best path is that of `decode`, even among homophones
        that tie.

        The search notes every word ending within its beam. A backward pass aligns each
        one again, and keeps its best start for every distinct string of words before
        it. So a lattice has rivals with other boundaries and other numbers of words,
        even with no language model.

        Such a lattice may lack a string within `lattice_beam` that differs from the
        best in several neighbouring words. Where the beam lost an arc's best alignment,
        the arc keeps the score that the search found. A lattice of over 4,194,304 arcs
        is refused.
        """
        beam = check_beam(lattice_beam, "lattice_beam")

        def trace(search: Search, table: Array) -> tuple[Lattice, bool]:
            lattice = search.lattice(table, beam)
            if lattice is None:
                return Lattice([0], [1], [None], times=[0, table.shape[1]]), True
            return lattice, False

        lattices, failed = zip(*self._search(X, trace), strict=True)
        _warn_of_failures(list(failed))
        return ragged(lattices)

    def stream(self) -> WordStream:
        """Make an object that decodes one utterance as its frames arrive.

        Returns
        -------
        WordStream
        """
        return WordStream(self)
