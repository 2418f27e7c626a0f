"""From what users pass as X to `Sequences`."""

from __future__ import annotations

from collections.abc import Callable, Sized
from dataclasses import replace
from numbers import Real
from os import PathLike
from typing import Any, NoReturn, cast

import narwhals as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from ._arrays import Array
from ._bags import is_bag, refuse_bag
from ._columns import describe_column
from ._index import check_time_order
from ._padding import without_padding
from ._sequences import Sequences
from ._side import frames_of, stacked
from ._slices import Slices, unlabelled
from ._stored import MappedFrames, is_mapped
from ._tables import (
    NotNumbersError,
    as_array,
    column_names,
    is_column,
    is_pandas,
    is_table,
    numeric_table,
    read_columns,
)
from ._unseen import is_missing

# Squares and their sums must stay finite.
_LARGEST_VALUE = 1e100
# NumPy would convert these to floats.
_NO_NUMBERS = str, bytes, np.datetime64, np.timedelta64

_FIXES = (
    "Pass [X] if it is one sequence, X[:, :, None] if each row of the array is a "
    "univariate sequence, or skgm.preprocessing.split_sequences(X, lengths) if it "
    "holds several sequences end to end."
)
_LONG_TABLE = (
    "For a table with one row a frame and a column of ids, pass "
    "skgm.preprocessing.LongTable(table, id=..., time=...).sequences(columns)."
)
_CHANNELS_FIRST = (
    "If channels come before time, as in aeon and sktime, pass "
    "skgm.preprocessing.from_channels_first(X)."
)


def as_sequence_list(X: Any) -> list[Any]:
    """Return the sequences of X, refusing containers that could mean two things."""
    if is_bag(X):
        refuse_bag()
    if isinstance(X, Slices) and len(X):
        return cast(list[Any], X)
    X = frames_of(X)
    if issparse(X):
        raise TypeError("X is sparse, but sequences must be dense arrays.")
    if not isinstance(X, list | tuple):
        if not hasattr(X, "__array__"):
            kind = type(X).__name__
            hint = _LONG_TABLE if "GroupBy" in kind else "For one sequence, pass [X]."
            raise TypeError(
                f"X must be a list or array of sequences, not {kind}. {hint}"
            )
        if is_pandas(X) and X.ndim == 2 and X.index.nlevels > 1:
            _refuse_levels(X)
        fixes = f"{_FIXES} {_LONG_TABLE}" if is_table(X) else _FIXES
        X = np.asanyarray(X)
        if X.ndim == 2:
            raise ValueError(
                f"X is 2-D with shape {X.shape}, which could be one sequence or many. "
                + fixes
            )
        if X.ndim not in (1, 3):
            raise ValueError(f"X has {X.ndim} dimensions, but needs 1 or 3.")
    if len(X) == 0:
        raise ValueError("X is empty: it holds 0 sequences.")
    if isinstance(X[0], int | float | np.number):
        raise ValueError(f"X holds numbers where sequences are expected. {_FIXES}")
    if isinstance(X[0], tuple) and any(is_table(x) or is_column(x) for x in X[0]):
        raise TypeError(f"X holds the pairs that groupby yields. {_LONG_TABLE}")
    return list(map(stacked, X))


def _refuse_levels(X: Any) -> NoReturn:
    *ids, time = names = X.index.names
    level = list(range(len(ids))) if len(ids) > 1 else 0
    call = f"[rows for _, rows in X.groupby(level={level}, sort=False)]"
    table = f"LongTable(X, id={ids!r}, time={time!r}).sequences(X.columns)"
    raise ValueError(
        "X is one table with a MultiIndex, as in sktime, but must be a list of "
        f"sequences. If the last level is time, pass {call}, which keeps the order of "
        "the rows. Or, to sort them by id and time, "
        + ("name the levels and " if None in names else "")
        + f"pass skgm.preprocessing.{table}. If it is one sequence, pass [X]."
    )


def refuse_lengths(X: Any, y: Any) -> None:
    """Catch hmmlearn's `lengths` in the place of `y`, where it would be ignored."""
    if (
        isinstance(X, list | tuple)
        and len(X) == 1
        and all(isinstance(each, Sized) for each in (X[0], y))
        and 1 < len(y) < len(X[0])
        and all(isinstance(length, int | np.integer) and length > 0 for length in y)
        and np.sum(y) == len(X[0])
    ):
        raise ValueError(
            "X is one sequence, but y looks like the lengths of several. Pass "
            "skgm.preprocessing.split_sequences(frames, lengths) as X, and no y."
        )


def pack_sequences(estimator: Any, X: Any, *, reset: bool) -> Sequences:
    """Validate continuous sequences, and set or check the estimator's features."""
    return without_padding(pack_numbers(estimator, X, read_frames, reset=reset))


def pack_numbers(
    estimator: Any, X: Any, read: Callable[[Any, int], Array], *, reset: bool
) -> Sequences:
    """Pack read(sequence, its number) for each sequence, and leave the padding on."""
    if is_bag(X):
        refuse_bag(type(estimator).__name__)
    items = unlabelled(as_sequence_list(X), numbers=True)
    if isinstance(X, list | tuple) and all(map(_is_flat_list, items)):
        raise ValueError(
            "X is a list of flat lists, which could be one sequence or many. " + _FIXES
        )
    width = None if reset else getattr(estimator, "n_features_in_", None)
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 3 and 0 < 2 * shape[1] < shape[2] != width:
        raise ValueError(
            f"X has shape {shape}, which is read as {shape[1]} frames of {shape[2]} "
            f"features a sequence. {_CHANNELS_FIRST} If it is meant as it is, pass "
            "list(X)."
        )
    # Thousands of short arrays need not each be asked for an index and names.
    others = {k: x for k, x in enumerate(items) if type(x) is not np.ndarray}
    for index, item in others.items():
        check_time_order(item, index)
    arrays = [read(item, index) for index, item in enumerate(items)]
    _check_widths(arrays, width, type(estimator).__name__)
    named = _check_columns(others)
    if named is None and not reset and is_column(items[0]):
        # A column taken from the DataFrame that `fit` saw still has its name.
        column = nw.from_native(items[0], series_only=True)
        if list(getattr(estimator, "feature_names_in_", ())) == [column.name]:
            named = column.to_frame().to_native()
    # Only names are left to check, and scikit-learn is slow to find none.
    if reset or named is not None or hasattr(estimator, "feature_names_in_"):
        first = arrays[0] if named is None else named
        validate_data(estimator, first, reset=reset, skip_check_array=True)
    values: Any
    if len(arrays) > 1 and any(map(is_mapped, arrays)):
        values = MappedFrames(arrays, arrays[0].shape[1])
    elif (
        type(X) is np.ndarray
        and X.ndim == 3
        and X.dtype.kind == "f"
        and read is read_frames
    ):
        values = X.reshape(-1, X.shape[2])
    else:
        values = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    offsets = np.array([0, *map(len, arrays)]).cumsum()
    has_missing = _scan(values, offsets, "Sequence", estimator)
    return Sequences(values, offsets, np.ones(len(arrays)), has_missing)


def pack_table(estimator: Any, X: Any, *, reset: bool) -> Sequences:
    """Validate a table, and set or check the estimator's features."""
    if is_bag(X):
        refuse_bag(type(estimator).__name__)
    X = frames_of(X, takes_rows=True)
    if _holds_sequences(X):
        raise ValueError(
            f"X holds sequences, but {type(estimator).__name__} takes a table with one "
            "row a sample. Use a model from skgm.sequence or, to transform each "
            "frame, skgm.preprocessing.Framewise."
        )
    rows = checked_table(estimator, X, reset, [np.float64, np.float32])
    data = Sequences.from_rows(rows)
    return replace(data, has_missing=_scan(rows, data.offsets, "Row", estimator))


def checked_table(estimator: Any, X: Any, reset: bool, dtypes: list[type]) -> Array:
    """Do as `validate_data` does, which takes longer than scoring a row."""
    if (
        type(X) is np.ndarray
        and X.dtype in dtypes
        and X.shape[1:] == (getattr(estimator, "n_features_in_", None),)
        and len(X)
        and not (reset or hasattr(estimator, "feature_names_in_"))
    ):
        return X
    return validate_data(
        estimator, numeric_table(X), reset=reset, dtype=dtypes, ensure_all_finite=False
    )


def _holds_sequences(X: Any) -> bool:
    is_list = isinstance(X, list | tuple) or getattr(X, "ndim", 0) in (1, 3)
    return is_list and not issparse(X) and np.ndim(next(iter(X), 0)) == 2


def _is_flat_list(item: Any) -> bool:
    return (
        isinstance(item, list | tuple)
        and len(item) > 0
        and isinstance(item[0], int | float | np.number)
    )


def read_frames(item: Any, index: int, cells: Array | None = None) -> Array:
    """Return a sequence, or the `cells` that stand for it, as a matrix of numbers."""
    is_matrix = cells is None and type(item) is np.ndarray and item.ndim == 2
    if is_matrix and item.dtype.kind == "f" and item.size:
        return item
    name = f"Sequence {index} of X"
    if issparse(item):
        raise TypeError(f"{name} is sparse, but must be a dense array.")
    if isinstance(item, PathLike):
        raise NotNumbersError(
            f"{name} is a path. To read sound, put skgm.preprocessing.MFCC in front."
        )
    try:
        frames = as_array(item) if cells is None else cells
        if frames.dtype == object and frames.ndim:
            kinds = {*map(type, frames.flat)}
            if not any(issubclass(kind, _NO_NUMBERS) for kind in kinds):
                frames = frames.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise NotNumbersError(
            f"{name} is not an array of numbers: {error}.{_other_columns(item, cells)}"
        ) from error
    if frames.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} is complex.")
    if frames.dtype.kind not in "fiub":
        raise NotNumbersError(
            f"{name} holds text or other values that are not numbers "
            f"(dtype {frames.dtype}).{_other_columns(item, cells)}"
        )
    if frames.ndim not in (1, 2):
        raise ValueError(
            f"{name} has shape {frames.shape}, but needs (n_frames, n_features) "
            "or (n_frames,)."
        )
    if frames.size == 0:
        raise ValueError(f"{name} is empty: its shape is {frames.shape}.")
    return frames if frames.ndim == 2 else frames[:, None]


def _other_columns(item: Any, cells: Array | None) -> str:
    """Name the columns of a DataFrame that do not hold numbers, with a value each."""
    if not is_table(item):
        return ""
    found, columns = [], read_columns(item) if cells is None else cells.T
    for name, column in zip(column_names(item), columns):
        if column.dtype.kind in "fiub":
            continue
        values = [v for v in column if not is_missing(v)]
        if column.dtype == object:
            values = [value for value in values if not isinstance(value, Real)]
        odd = [value for value in values if not _reads_as_number(value)] or values
        found += [f"{name!r} (holding {value!r})" for value in odd[:1]]
    return (
        f" Leave out or convert the columns {', '.join(found[:5])}. If they should be "
        "numbers, see the decimal, thousands and na_values of pandas.read_csv."
    )


def _reads_as_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _check_widths(arrays: list[Array], fitted: int | None, owner: str) -> None:
    width = fitted or arrays[0].shape[1]
    for index, frames in enumerate(arrays):
        if frames.shape[1] != width:
            expected = (
                f"{owner} is expecting {width} features as input"
                if fitted
                else f"sequence 0 has {width}"
            )
            is_turned = len(frames) == (fitted or len(arrays[0]))
            raise ValueError(
                f"Sequence {index} of X has {frames.shape[1]} features, but {expected}."
                + f" {_CHANNELS_FIRST}" * is_turned
            )


def _check_columns(items: dict[int, Any]) -> Any:
    """Return the first table, once all are known to have its columns."""
    first: Any = None
    expected = None
    for index, item in items.items():
        if not is_table(item):
            continue
        if is_pandas(item) and is_pandas(first) and item.columns.equals(first.columns):
            continue
        names = column_names(item)
        if first is None:
            first, expected = item, names
        elif names != expected:
            raise ValueError(
                f"Sequence {index} of X has the columns {names}, but an earlier one "
                f"has {expected}."
            )
    return first


def _scan(values: Array, offsets: Array, unit: str, estimator: Any) -> bool:
    """Refuse infinite and huge values, and tell whether any is missing."""
    has_missing = False
    step = max(100_000 // values.shape[1], 1)
    for start in range(0, len(values), step):
        part = values[start : start + step]
        if max(-float(part.min()), float(part.max())) <= _LARGEST_VALUE:
            continue
        has_missing = True
        bad = np.abs(part, dtype=np.float64) > _LARGEST_VALUE
        if bad.any():
            row, column = np.argwhere(bad)[0]
            index = np.searchsorted(offsets, start + row, "right") - 1
            value = part[row, column]
            what = "infinity" if np.isinf(value) else f"{value:g}"
            names = getattr(estimator, "feature_names_in_", None)
            raise ValueError(
                f"{unit} {index} of X contains {what} in "
                f"{describe_column(column, names)}. Values must "
                f"lie within +-{_LARGEST_VALUE:g}; use NaN for a missing one."
            )
    return has_missing
