"""Data frames and series of any library that narwhals reads, and masked arrays.

pandas is read directly: it allows names that narwhals refuses, and data sets hold
thousands of small frames, each of which would take longer to wrap than to read.
"""

from __future__ import annotations

import sys
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

from ._arrays import Array

_PLAIN = np.ndarray, list, tuple, str


class NotNumbersError(TypeError, ValueError):
    """Text or dates where numbers are needed, for which NumPy raises either."""


def is_table(X: Any) -> bool:
    if is_pandas(X):
        return X.ndim == 2
    return not isinstance(X, _PLAIN) and dependencies.is_into_dataframe(X)


def is_column(X: Any) -> bool:
    if is_pandas(X):
        return X.ndim == 1
    return not isinstance(X, _PLAIN) and dependencies.is_into_series(X)


def is_pandas(X: Any) -> bool:
    """Tell whether X is a pandas DataFrame or Series, and so has an index."""
    kind: type = type(X)
    return _is_pandas_type(kind)


@lru_cache(256)
def _is_pandas_type(kind: type) -> bool:
    pd = sys.modules.get("pandas")
    return pd is not None and issubclass(kind, (pd.DataFrame, pd.Series))


def column_names(table: Any) -> list[Any]:
    return list((table if is_pandas(table) else nw.from_native(table)).columns)


def get_column(table: Any, name: Any) -> Any:
    """Return a column as its library's own series."""
    return table[name] if is_pandas(table) else nw.from_native(table)[name].to_native()


def read_column(column: Any) -> Array:
    """Return a series as a 1-D array that loses no value.

    Floats are missing as NaN. Other types are missing as None, among objects, since
    floats would merge large integers. Dates and durations never become numbers.
    """
    if is_pandas(column):
        if isinstance(column.dtype, np.dtype) and column.dtype != object:
            return column.to_numpy()
        missing = column.isna().to_numpy()
        if not missing.any():
            return np.asarray(column)
        if column.dtype.kind == "f":
            return column.to_numpy(np.float64, na_value=np.nan)
        values = np.array(column.astype(object))
        values[missing] = None
        return values
    series = nw.from_native(column, series_only=True)
    dtype = series.dtype
    if dtype.is_float() or dtype.is_nested() or not series.null_count():
        return series.to_numpy()
    return np.fromiter(series.to_list(), object, len(series))


def read_columns(table: Any) -> list[Array]:
    """Return each column as `read_column` does."""
    if is_pandas(table):
        return [read_column(column) for _, column in table.items()]
    return [read_column(c.to_native()) for c in nw.from_native(table).iter_columns()]


def read_together(tables: list[Any]) -> list[list[Array]] | None:
    """Return each table's `read_columns`, or None unless they are alike and of pandas.

    Joining small tables takes less time than reading their columns one by one.
    """
    if len(tables) < 2 or not all(is_pandas(x) and x.ndim == 2 for x in tables):
        return None
    names, dtypes = tables[0].columns, tables[0].dtypes.tolist()
    if not all(x.columns.equals(names) and x.dtypes.tolist() == dtypes for x in tables):
        return None
    columns = read_columns(sys.modules["pandas"].concat(tables, ignore_index=True))
    bounds = pairwise(accumulate(map(len, tables), initial=0))
    return [[column[start:stop] for column in columns] for start, stop in bounds]


def side_by_side(columns: list[Array]) -> Array:
    """Join columns as numbers if all are, and otherwise as objects."""
    if all(column.dtype.kind in "fiub" for column in columns):
        return np.column_stack(columns)
    return np.column_stack([_as_objects(column) for column in columns])


def as_array(values: Any) -> Array:
    """Convert as `numpy.asarray` does, with missing entries as in `read_column`."""
    if is_table(values):
        is_wide = is_pandas(values) and values.shape[1] > 1
        if is_wide and (cells := values.to_numpy()).dtype.kind in "fiub":
            return cells
        columns = read_columns(values)
        return side_by_side(columns) if columns else np.empty((len(values), 0))
    if is_column(values):
        return read_column(values)
    return np.asarray(unmasked(values))


def unmasked(values: Any) -> Any:
    """Replace masked entries, in an array or a list of its rows, by NaN or None."""
    if isinstance(values, list | tuple):
        if not any(
            issubclass(kind, np.ma.MaskedArray) for kind in {*map(type, values)}
        ):
            return values
        return [None if row is np.ma.masked else unmasked(row) for row in values]
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if values.dtype.kind == "f" or not np.ma.is_masked(values):
        return values.filled(np.nan) if values.dtype.kind == "f" else values.data
    return np.where(values.mask, None, values.data.astype(object))  # type: ignore[call-overload]


def numeric_table(X: Any) -> Any:
    """Prepare X for scikit-learn, which drops masks and reads dates as numbers."""
    if not is_table(X):
        return unmasked(X)
    if is_pandas(X):
        names = [name for name, dtype in X.dtypes.items() if dtype.kind in "mM"]
        others = [k for k, dtype in enumerate(X.dtypes) if dtype.kind == "O"]
    else:
        schema = nw.from_native(X).schema
        names = [name for name, kind in schema.items() if kind.is_temporal()]
        others = [k for k, kind in enumerate(schema.values()) if not kind.is_numeric()]
    if names:
        raise NotNumbersError(
            f"X holds dates or durations, which are not numbers. Leave out or convert "
            f"the columns {names}."
        )
    columns = read_columns(X) if others else []
    for k in others:
        try:
            np.array([value for value in columns[k] if isinstance(value, str)], float)
        except ValueError as error:
            raise NotNumbersError(
                f"Leave out or encode the column {column_names(X)[k]!r} of X: {error}."
            ) from None
    return X


def _as_objects(column: Array) -> Array:
    # astype would turn nanoseconds into integers.
    if column.dtype.kind in "mM":
        return np.fromiter(column, object, len(column))
    return column.astype(object)
