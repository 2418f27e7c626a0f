"""X as a table with one row a sample: a column "frames", and side information."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import narwhals as nw
import numpy as np

from ._arrays import Array, ragged
from ._tables import (
    as_array,
    column_names,
    get_column,
    is_pandas,
    is_table,
    read_column,
)
from ._unseen import is_missing

F = TypeVar("F", bound=Callable[..., Any])


def has_frames(X: Any) -> bool:
    """Tell whether X is a table that holds its samples in a column "frames"."""
    if not is_table(X) or not (count := column_names(X).count("frames")):
        return False
    if count > 1:
        raise ValueError("X has more than one column 'frames'.")
    dtype = nw.from_native(get_column(X, "frames"), series_only=True).dtype
    return not (dtype.is_numeric() or dtype.is_temporal() or dtype == nw.Boolean)


def frames_of(X: Any, takes_rows: bool = False) -> Any:
    """Return the samples of X with no side information; as a table if `takes_rows`."""
    if not has_frames(X):
        return _unnested(X) if _is_nested(X) and not takes_rows else X
    samples = list(map(stacked, read_column(get_column(X, "frames"))))
    if not takes_rows:
        return ragged(samples)
    if len(shapes := {np.shape(sample) for sample in samples}) != 1:
        raise ValueError(
            "This estimator takes a table, so the column 'frames' must hold rows of "
            f"one length, but it has the shapes {sorted(shapes)[:5]}."
        )
    return np.stack(list(map(as_array, samples)))


def stacked(item: Any) -> Any:
    """Make an array of rows, as a list of lists comes from Parquet, one 2-D array."""
    is_boxed = type(item) is np.ndarray and item.ndim == 1 and item.dtype == object
    if is_boxed and len(item) and isinstance(item[0], np.ndarray):
        rows = [as_array(row) for row in item]
        if len({row.shape for row in rows}) == 1:
            return np.array(rows)
    return item


def _is_nested(X: Any) -> bool:
    """Tell whether X is sktime's nested frame, with a series in each cell."""
    if not is_pandas(X) or X.ndim != 2 or X.empty:
        return False
    return all(dtype == np.dtype(object) for dtype in X.dtypes) and all(
        getattr(cell, "ndim", 0) == 1 for cell in X.iloc[0]
    )


def _unnested(X: Any) -> Array:
    import pandas as pd

    rows = (list(map(pd.Series, cells)) for cells in X.to_numpy())
    return ragged(
        [pd.concat(row, axis=1, sort=False).set_axis(X.columns, axis=1) for row in rows]
    )


def with_frames(X: Any, frames: Any) -> Any:
    """Return a copy of X with new frames or, if X has no such column, those alone."""
    if not has_frames(X):
        return frames
    if is_pandas(X):
        return X.assign(frames=ragged(frames))
    table, lists = nw.from_native(X), [np.asarray(item).tolist() for item in frames]
    column = nw.new_series("frames", lists, backend=table.implementation)
    return table.with_columns(column).to_native()


def keeps_side(method: F) -> F:
    """Make a method that returns new sequences put them back beside X's columns."""

    @wraps(method)
    def kept(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        return with_frames(X, method(self, X, *args, **kwargs))

    return cast(F, kept)


def side_names(X: Any) -> list[Any]:
    """Name the columns that stand beside "frames"; other kinds of X have none."""
    return (
        [name for name in column_names(X) if name != "frames"] if has_frames(X) else []
    )


def group_rows(X: Any, column: Any) -> dict[Any, Array]:
    """Map each value of a column, in order of appearance, to its rows' positions."""
    if side_names(X).count(column) != 1:
        found = (
            f"has the columns {column_names(X)[:10]}"
            if is_table(X)
            else f"is of type {type(X).__name__}"
        )
        raise ValueError(
            "X must be a DataFrame with the samples in a column 'frames', and with "
            f"one column {column!r}, but it {found}."
        )
    groups: dict[Any, list[int]] = {}
    values = nw.from_native(get_column(X, column), series_only=True).to_list()
    for row, value in enumerate(values):
        if is_missing(value):
            raise ValueError(f"Row {row} of X has no value in {column!r}.")
        groups.setdefault(value, []).append(row)
    return {value: np.array(rows) for value, rows in groups.items()}
