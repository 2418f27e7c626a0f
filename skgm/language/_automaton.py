"""The form in which a search sees a language model or a word network."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._data import Array


class Automaton(NamedTuple):
    """A weighted acceptor of word numbers, with scores as natural logarithms.

    State s has the arcs `offsets[s]:offsets[s + 1]`, sorted by word; a word may have
    several. Only a word that has none is sought in `backoff_targets[s]` (-1 for
    nowhere), at the price `backoff_scores[s]`. `final_scores` include any backing off.
    """

    start: int
    offsets: Array
    arc_words: Array
    arc_targets: Array
    arc_scores: Array
    backoff_targets: Array
    backoff_scores: Array
    final_scores: Array


def automaton_of(language: Any, words: Any) -> Automaton:
    """Return the acceptor of `words` that a language model or a word network gives."""
    # The method is private so that users are not shown it. This is its one caller.
    return language._automaton(words)  # noqa: SLF001


def has_automaton(language: Any) -> bool:
    return hasattr(language, "_automaton")
