"""The form in which training and search see the words' HMMs."""

from __future__ import annotations

from typing import NamedTuple

from .._data import Array


class WordModels(NamedTuple):
    """Every word as a small graph of emitting nodes, with scores as natural logarithms.

    Word w has the nodes `offsets[w]:offsets[w + 1]`, over all its pronunciations. Node
    n emits from the tied state `states[n]`. It can be entered from outside the word,
    and left, at `entry_scores[n]` and `exit_scores[n]`, which may be -inf. Its edges
    within the word, loops included, are `edge_offsets[n]:edge_offsets[n + 1]`.

    With optional silence there is one more graph than there are `words`, the last. It
    may come once before, between and after the words, unseen by the language model, and
    `silence_scores` holds the prices of leaving it out and of taking it.
    """

    words: Array
    offsets: Array
    states: Array
    entry_scores: Array
    exit_scores: Array
    edge_offsets: Array
    edge_targets: Array
    edge_scores: Array
    silence_scores: tuple[float, float] | None
