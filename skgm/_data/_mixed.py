"""From sequences with columns of numbers and columns of tokens to `Sequences`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ._packing import as_sequence_list, pack_numbers
from ._padding import without_padding
from ._sequences import Array, Sequences
from ._tokens import code_tokens


def pack_mixed(
    estimator: Any,
    X: Any,
    places: Mapping[Any, int],
    alphabets: Mapping[Any, Array],
    *,
    closed: Collection[Any],
    reset: bool,
) -> tuple[Sequences, dict[Any, Array]]:
    """Pack X as `pack_sequences` does, and code its columns of tokens.

    `places` gives each such column a name and its position. Return the data and each
    name's alphabet, which is learnt from X if `alphabets` lacks it. Codes are those
    of `pack_tokens`, and `closed` names the alphabets that refuse other tokens.
    """
    if not places:
        return without_padding(pack_numbers(estimator, X, reset=reset)), {}
    positions = list(places.values())
    X, tokens = zip(*(_set_aside(item, positions) for item in as_sequence_list(X)))
    data = pack_numbers(estimator, X, reset=reset)
    frames, found = data.frames.copy(), {}
    for index, (name, place) in enumerate(places.items()):
        numbers, known = data.split(frames[:, place]), alphabets.get(name)
        column = [x if own is None else own[index] for own, x in zip(tokens, numbers)]
        try:
            coded, found[name] = code_tokens(column, known, closed=name in closed)
        except ValueError as error:
            tail = "" if known is None else f" It takes {known.tolist()[:20]}."
            raise ValueError(f"In {name!r}: {error}{tail}") from None
        frames[:, place] = coded.values[:, 0]
    data = replace(data, values=frames, has_missing=bool(np.isnan(frames.min())))
    return without_padding(data), found


def column_labels(item: Any) -> list[Any]:
    """Return a sequence's column names, or else their positions."""
    if hasattr(item, "columns"):
        return list(item.columns)
    shape = item.shape if hasattr(item, "shape") else np.array(item, object).shape
    return list(range(shape[1] if len(shape) > 1 else 1))


def _set_aside(item: Any, places: list[int]) -> tuple[Any, list[Any] | None]:
    """Return a sequence with zeros at `places`, and the columns that were there.

    Arrays of numbers, and sequences whose shape will be refused, stay as they are.
    """
    is_table = hasattr(item, "isetitem")
    if getattr(item, "dtype", np.dtype(object)).kind != "O" and not is_table:
        return item, None
    numbers: Any = item.copy() if is_table else np.array(item, object)
    if numbers.ndim != 2 or numbers.shape[1] <= max(places):
        return item, None
    cells = numbers.iloc if is_table else numbers
    tokens = [np.array(cells[:, place], object) for place in places]
    for place in places:
        if is_table:
            numbers.isetitem(place, 0.0)
        else:
            numbers[:, place] = 0.0
    return numbers, tokens
