"""From what users pass as X to `Sequences`."""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from ._bags import is_bag, refuse_bag
from ._padding import without_padding
from ._sequences import Array, Sequences
from ._side import frames_of
from ._stored import MappedFrames, is_mapped

# Squares and their sums must stay finite.
_LARGEST_VALUE = 1e100

_FIXES = (
    "Pass [X] if it is one sequence, X[:, :, None] if each row of the array is a "
    "univariate sequence, or skgm.preprocessing.split_sequences(X, lengths) if it "
    "holds several sequences end to end."
)
_LONG_TABLE = (
    "For a table with one row a frame and a column of ids, pass "
    "skgm.preprocessing.LongTable(table, id=..., time=...).sequences(columns)."
)


def as_sequence_list(X: Any) -> list[Any]:
    """Return the sequences of X, refusing containers that could mean two things."""
    if is_bag(X):
        refuse_bag()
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
        fixes = f"{_FIXES} {_LONG_TABLE}" if hasattr(X, "columns") else _FIXES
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
    if isinstance(X[0], tuple) and any(hasattr(part, "iloc") for part in X[0]):
        raise TypeError(f"X holds the pairs that groupby yields. {_LONG_TABLE}")
    return list(X)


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
    return without_padding(pack_numbers(estimator, X, reset=reset))


def pack_numbers(estimator: Any, X: Any, *, reset: bool) -> Sequences:
    """As `pack_sequences`, with the padding still there."""
    if is_bag(X):
        refuse_bag(type(estimator).__name__)
    items = as_sequence_list(X)
    if isinstance(X, list | tuple) and all(map(_is_flat_list, items)):
        raise ValueError(
            "X is a list of flat lists, which could be one sequence or many. " + _FIXES
        )
    arrays = [_as_frames(item, index) for index, item in enumerate(items)]
    _check_widths(estimator, arrays, reset)
    named = _check_columns(items)
    if named is None and not reset and hasattr(items[0], "to_frame"):
        # A column taken from the DataFrame that `fit` saw still has its name.
        known = list(getattr(estimator, "feature_names_in_", ()))
        named = items[0].to_frame() if known == [items[0].name] else None
    # Only names are left to check, and scikit-learn is slow to find none.
    if reset or named is not None or hasattr(estimator, "feature_names_in_"):
        first = arrays[0] if named is None else named
        validate_data(estimator, first, reset=reset, skip_check_array=True)
    values: Any
    if len(arrays) > 1 and any(map(is_mapped, arrays)):
        values = MappedFrames(arrays, arrays[0].shape[1])
    elif type(X) is np.ndarray and X.ndim == 3 and X.dtype.kind == "f":
        values = X.reshape(-1, X.shape[2])
    else:
        values = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    offsets = np.cumsum([0, *map(len, arrays)])
    has_missing = _scan(values, offsets, "Sequence")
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
    rows = validate_data(
        estimator,
        _unmasked(X),
        reset=reset,
        dtype=[np.float64, np.float32],
        ensure_all_finite=False,
    )
    data = Sequences.from_rows(rows)
    return replace(data, has_missing=_scan(rows, data.offsets, "Row"))


def _holds_sequences(X: Any) -> bool:
    is_list = isinstance(X, list | tuple) or getattr(X, "ndim", 0) in (1, 3)
    return is_list and not issparse(X) and np.ndim(next(iter(X), 0)) == 2


def _unmasked(values: Any) -> Any:
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(np.float64), np.nan)
    return values


def _is_flat_list(item: Any) -> bool:
    return (
        isinstance(item, list | tuple)
        and len(item) > 0
        and isinstance(item[0], int | float | np.number)
    )


def _as_frames(item: Any, index: int) -> Array:
    name = f"Sequence {index} of X"
    if issparse(item):
        raise TypeError(f"{name} is sparse, but must be a dense array.")
    try:
        frames = np.asarray(_unmasked(item))
        if frames.dtype == object and frames.ndim:
            if hasattr(item, "isna"):
                frames = np.where(item.isna(), np.nan, frames)
            if not any(isinstance(value, str | bytes) for value in frames.flat):
                frames = frames.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{name} is not an array of numbers: {error}.{_other_columns(item)}"
        ) from error
    if frames.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} is complex.")
    if frames.dtype.kind not in "fiub":
        raise ValueError(
            f"{name} holds text or other values that are not numbers "
            f"(dtype {frames.dtype}).{_other_columns(item)}"
        )
    if frames.ndim not in (1, 2):
        raise ValueError(
            f"{name} has shape {frames.shape}, but needs (n_frames, n_features) "
            "or (n_frames,)."
        )
    if frames.size == 0:
        raise ValueError(f"{name} is empty: its shape is {frames.shape}.")
    return frames if frames.ndim == 2 else frames[:, None]


def _other_columns(item: Any) -> str:
    """Name the columns of a DataFrame that do not hold numbers, with a value each."""
    if not hasattr(item, "select_dtypes"):
        return ""
    found = []
    for name, column in item.select_dtypes(exclude=["number", "bool"]).items():
        values = column.dropna()
        odd = [value for value in values if not _reads_as_number(value)] or list(values)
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


def _check_widths(estimator: Any, arrays: list[Array], reset: bool) -> None:
    fitted = not reset and hasattr(estimator, "n_features_in_")
    width = estimator.n_features_in_ if fitted else arrays[0].shape[1]
    for index, frames in enumerate(arrays):
        if frames.shape[1] != width:
            expected = (
                f"{type(estimator).__name__} is expecting {width} features as input"
                if fitted
                else f"sequence 0 has {width}"
            )
            raise ValueError(
                f"Sequence {index} of X has {frames.shape[1]} features, but {expected}."
            )


def _check_columns(items: list[Any]) -> Any:
    """Return the first DataFrame, once all are known to have its columns."""
    first = None
    for index, item in enumerate(items):
        if not hasattr(item, "columns"):
            continue
        if first is None:
            first = item
        elif list(item.columns) != list(first.columns):
            raise ValueError(
                f"Sequence {index} of X has the columns {list(item.columns)}, but an "
                f"earlier one has {list(first.columns)}."
            )
    return first


def _scan(values: Array, offsets: Array, unit: str) -> bool:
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
            raise ValueError(
                f"{unit} {index} of X contains {what} in feature {column}. Values must "
                f"lie within +-{_LARGEST_VALUE:g}; use NaN for a missing one."
            )
    return has_missing
