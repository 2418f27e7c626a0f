"""Probabilities of the ways in which words are said."""

from __future__ import annotations

from typing import Any

from ._pronunciation_lexicon import Phones, entry_of


def variants_of(lexicon: Any, word: Any) -> list[tuple[Phones, float]]:
    """Return a word's pronunciations, with positive probabilities that sum to 1."""
    return [item for item in entry_of(lexicon, word).items() if item[1] > 0]
