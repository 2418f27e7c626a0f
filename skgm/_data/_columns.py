"""Columns that a setting names, and values that they may not hold."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from ._arrays import Array
from ._sequences import Sequences


def find_places(owner: str, columns: Any, labels: list[Any]) -> Array:
    size = len(labels)
    if isinstance(columns, slice):
        columns = range(size)[columns]
    places = []
    for column in columns if np.ndim(columns) else [columns]:
        is_position = isinstance(column, Integral) and not isinstance(column, bool)
        if isinstance(column, str) and column in labels:
            places.append(labels.index(column))
        elif is_position and -size <= column < size:
            places.append(int(column) % size)
        else:
            raise ValueError(
                f"{owner} names the column {column!r}, but X has {labels}."
            )
    if not places:
        raise ValueError(f"{owner} has no columns.")
    return np.array(places)


def describe_column(place: int, labels: Any) -> str:
    """Call a column by its name, if `labels` gives one, and else by its position."""
    label = None if labels is None else labels[place]
    return f"column {str(label)!r}" if isinstance(label, str) else f"feature {place}"


def refuse_frames(
    data: Sequences,
    columns: Array,
    is_bad: Callable[[Array], Array],
    reason: str,
    labels: Any,
) -> None:
    """Name the first entry of the given columns that is_bad(frames) marks."""
    done = 0
    for window in data.windows(data.n_features):
        frames = window.frames.take(columns, axis=1)
        if (bad := is_bad(frames)).any():
            row, column = np.argwhere(bad)[0]
            index = np.searchsorted(data.offsets, done + row, "right") - 1
            raise ValueError(
                f"Sequence {index} of X contains {frames[row, column]:g} in "
                f"{describe_column(columns[column], labels)}, but {reason}."
            )
        done += window.n_frames
