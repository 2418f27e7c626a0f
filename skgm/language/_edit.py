"""Edit alignment of lists of tokens."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from .._data import Array, as_array, is_column, is_missing, is_table
from .._jit.edit import edit_path

_MAX_CELLS = 10**9


def align(reference: Iterable[Hashable], hypothesis: Iterable[Hashable]) -> Array:
    """Return index pairs of shape (n_steps, 2), in order, with -1 for a gap.

    Of the alignments with fewest edits, this is one with most matches.
    """
    codes: dict[Hashable, int] = {}
    first, second = (
        np.array([codes.setdefault(token, len(codes)) for token in tokens], np.int64)
        for tokens in (reference, hypothesis)
    )
    if len(first) * len(second) > _MAX_CELLS:
        raise ValueError(
            f"Aligning {len(first)} tokens with {len(second)} takes over "
            f"{_MAX_CELLS:.0e} steps. Split them into shorter pieces."
        )
    return edit_path(first, second)


def token_lists(items: Any, name: str, unit: str) -> list[tuple[Any, ...]]:
    """Return each item as a tuple of tokens. Text is split at white space."""
    if is_table(items) or is_column(items):
        items = as_array(items)
    if isinstance(items, str | bytes | dict | set) or not isinstance(items, Iterable):
        raise TypeError(
            f"{name} must hold one list of {unit}s a sample, but is a "
            f"{type(items).__name__}."
        )
    result = []
    for index, item in enumerate(items):
        if isinstance(item, bytes | dict | set) or not isinstance(item, Iterable):
            raise TypeError(
                f"{name}[{index}] must be a list of {unit}s or text, not {item!r}."
            )
        tokens = list(item.split() if isinstance(item, str) else item)
        while tokens and is_missing(tokens[-1]):  # Padding.
            tokens.pop()
        result.append(tuple(tokens))
    return result
