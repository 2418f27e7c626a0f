"""From sequences with columns of numbers and columns of tokens to `Sequences`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from ._arrays import Array
from ._bags import is_bag
from ._packing import as_sequence_list, pack_numbers, pack_sequences, read_frames
from ._padding import without_padding
from ._sequences import Sequences
from ._tables import (
    as_array,
    column_names,
    is_table,
    read_columns,
    read_together,
    side_by_side,
    unmasked,
)
from ._tokens import code_tokens


def pack_mixed(
    estimator: Any,
    X: Any,
    places: Mapping[Any, int],
    alphabets: Mapping[Any, Array],
    *,
    closed: Collection[Any],
    reset: bool,
    grow: bool = False,
    ignored: Collection[int] = (),
) -> tuple[Sequences, dict[Any, Array]]:
    """Pack X as `pack_sequences` does, and code its columns of tokens.

    `places` gives each such column a name and its position. Return the data and each
    name's alphabet, which is learnt from X if `alphabets` lacks it. Codes are those
    of `pack_tokens`, and `closed` names the alphabets that refuse other tokens.
    With `grow`, the others take in the new tokens of X. The `ignored` positions
    may hold anything, and become NaN.
    """
    if not places and not ignored:
        return pack_sequences(estimator, X, reset=reset), {}
    tokens: list[list[Array]] = []
    # Columns in another order would be read as the wrong kinds.
    is_named = not reset and hasattr(estimator, "feature_names_in_")
    if is_named and not is_bag(X) and is_table(first := as_sequence_list(X)[0]):
        validate_data(estimator, first, reset=False, skip_check_array=True)
    together = None if is_bag(X) else read_together(as_sequence_list(X))

    def read(item: Any, index: int) -> Array:
        """Set the tokens aside, and return the frames with zeros in their place."""
        columns = together[index] if together else _columns(item)
        if len(columns) <= max([*places.values(), *ignored]):
            return read_frames(item, index)
        tokens.append([columns[place] for place in places.values()])
        for place in places.values():
            columns[place] = np.zeros(len(columns[place]))
        for place in ignored:
            columns[place] = np.full(len(columns[place]), np.nan)
        return read_frames(item, index, side_by_side(columns))

    data = pack_numbers(estimator, X, read, reset=reset)
    frames, found = data.frames, {}
    for (name, place), column in zip(places.items(), zip(*tokens)):
        known = alphabets.get(name)
        try:
            coded, found[name] = code_tokens(
                column, known, closed=name in closed, grow=grow
            )
        except ValueError as error:
            tail = "" if known is None else f" It takes {known.tolist()[:20]}."
            raise ValueError(f"In {name!r}: {error}{tail}") from None
        frames[:, place] = coded.values[:, 0]
    data = replace(data, values=frames, has_missing=bool(np.isnan(frames.min())))
    return without_padding(data), found


def column_labels(item: Any) -> list[Any]:
    """Return a sequence's column names, or else their positions."""
    return (
        column_names(item) if is_table(item) else list(range(len(_columns(item)) or 1))
    )


def _columns(item: Any) -> list[Array]:
    """Return a sequence's columns, or none if its shape is to be refused."""
    if is_table(item):
        return read_columns(item)
    # As objects, numbers beside text do not turn into text.
    is_list = isinstance(item, list | tuple)
    cells = np.array(unmasked(item), object) if is_list else as_array(item)
    return list(np.atleast_2d(cells.T)) if cells.ndim in (1, 2) else []
