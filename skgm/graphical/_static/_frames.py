"""From a user's data frame or array to columns, and back."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils import check_array

from ..._data import (
    column_names,
    get_column,
    is_pandas,
    is_table,
    read_column,
    unmasked,
)
from ..._data._tables import side_by_side
from .._columns import Column


def as_table(X: Any) -> Any:
    """Return a data frame as it is, and anything else as a 2-D array."""
    if is_table(X):
        if 0 in X.shape:
            raise ValueError(f"X is empty: its shape is {X.shape}.")
        names = column_names(X)
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"X has more than one column named {twice!r}.")
        return X
    X = unmasked(X)
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, object)  # Numbers beside text must not become text.
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def read_columns(table: Any, names: Sequence[Hashable]) -> dict[Hashable, Column]:
    """Split the result of `as_table`; `names` are used for an array."""
    if not is_table(table):
        return {name: Column(name, table[:, k]) for k, name in enumerate(names)}
    return {n: as_column(n, get_column(table, n)) for n in column_names(table)}


def as_column(name: Hashable, series: Any) -> Column:
    if is_pandas(series):
        return Column(name, series)
    column = Column(name, read_column(series))
    dtype = nw.from_native(series, series_only=True).dtype
    if isinstance(dtype, nw.Enum):
        column.categories = list(dtype.categories)
    elif isinstance(dtype, nw.Categorical):
        column.categories = column.states()
    return column


def as_pandas(columns: Mapping[Hashable, Any], index: Any = None) -> Any:
    import pandas as pd

    return pd.DataFrame(columns, index=index)


def table_like(table: Any, columns: Mapping[Any, Any]) -> Any:
    """Join columns in a table of the same library, or in an array."""
    if is_pandas(table):
        return as_pandas(columns, table.index)
    if not is_table(table):
        return side_by_side(list(columns.values()))
    frame = nw.from_native(table, eager_only=True)
    lists = {str(name): column.tolist() for name, column in columns.items()}
    for name, cells in lists.items():
        # Means may have filled the gaps among whole numbers.
        if {*map(type, cells)} == {int, float}:
            lists[name] = list(map(float, cells))
    joined = nw.from_dict(lists, backend=frame.implementation)
    casts = [
        nw.col(name).cast(dtype)
        for name, dtype in frame.schema.items()
        if isinstance(dtype, nw.Enum) and set(lists[name]) <= set(dtype.categories)
    ]
    return (joined.with_columns(casts) if casts else joined).to_native()
