"""To and from long tables, which have one row a frame."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._data import (
    Array,
    Slices,
    as_array,
    as_sequence_list,
    column_names,
    frames_of,
    is_pandas,
    is_table,
)


class LongTable:
    """A pandas DataFrame with one row a frame, seen as sequences.

    Rows may come in any order. Sequences are sorted by id, and their frames by time.
    Times only order the frames: add rows of NaN where a gap should count.

    Parameters
    ----------
    table : DataFrame
    id : column name, list of them, or None
        Tells the sequences apart. None makes the whole table one sequence.
    time : column name or None
        Numbers, dates or ordered categories, distinct within a sequence. None keeps
        the order of the rows. Both `id` and `time` may name levels of the index.

    Attributes
    ----------
    ids : Index of shape (n_sequences,)
    lengths : ndarray of shape (n_sequences,)

    See Also
    --------
    to_long : The other direction.
    split_sequences : For frames that are already in order.

    Notes
    -----
    Missing ids, times or labels, a time repeated within a sequence, times held as text,
    and a label that changes within a sequence are refused by name.

    Examples
    --------
    >>> import pandas as pd
    >>> from skgm.preprocessing import LongTable
    >>> table = pd.DataFrame({"who": [*"bab"], "day": [2, 1, 1], "x": [30, 10, 20]})
    >>> long = LongTable(table, id="who", time="day")
    >>> [sequence.tolist() for sequence in long.sequences("x")]
    [[10], [20, 30]]
    >>> long.to_rows([[0], [1, 2]]).tolist()
    [2, 0, 1]
    """

    def __init__(self, table: Any, *, id: Any, time: Hashable | None) -> None:
        import pandas as pd

        if not isinstance(table, pd.DataFrame):
            raise TypeError(
                f"table must be a pandas DataFrame, not {type(table).__name__}."
            )
        if not len(table):
            raise ValueError("table has no rows.")
        # Sorting the caller's table in place must not move these rows.
        self._table = table.copy(deep=False)
        names = [] if id is None else id if isinstance(id, list) else [id]
        keys = [self._key(name, "id") for name in names]
        keys = keys or [pd.Index(np.zeros(len(table), int))]
        ids = keys[0] if len(keys) == 1 else pd.MultiIndex.from_arrays(keys)
        codes, distinct = ids.factorize(sort=True)
        self.ids, self.lengths = distinct.set_names(ids.names), np.bincount(codes)
        if time is None:
            self._order = np.argsort(codes, kind="stable")
            self._times = None
            return
        times = self._key(time, "time")
        _check_orderable(times)
        ranks = times.factorize(sort=True)[0]
        self._order = order = np.argsort(
            codes * (ranks.max() + 1) + ranks, kind="stable"
        )
        self._times = times[order]
        repeats = (np.diff(codes[order]) == 0) & (np.diff(ranks[order]) == 0)
        if repeats.any():
            row = order[np.argmax(repeats)]
            raise ValueError(
                f"Sequence {self._name(codes[row])} has several rows at {time!r} = "
                f"{times[row]}. Drop or merge them, or pass time=None to keep the "
                "order of the rows."
            )

    def sequences(self, columns: Any) -> Any:
        """Give columns as sequences, for `X` or `states`.

        Parameters
        ----------
        columns : column name or list of them

        Returns
        -------
        array-like of shape (n_sequences,)
            Series for one name and DataFrames for a list, indexed by time. It works as
            an object array does, but makes each only when you read it, which saves most
            of the time on short sequences. `numpy.asarray` makes them all.
        """
        times = _positions(self.lengths) if self._times is None else self._times
        rows = self._table[columns].iloc[self._order].set_axis(times)
        stops = np.cumsum(self.lengths)
        return Slices(rows, np.column_stack([stops - self.lengths, stops]))

    def labels(self, column: Hashable) -> Array:
        """Give a column that is constant in each sequence, for `y` or `groups`.

        Parameters
        ----------
        column : column name

        Returns
        -------
        ndarray of shape (n_sequences,)
        """
        values = self._key(column, "label")[self._order]
        codes, stops = values.factorize()[0], np.cumsum(self.lengths)
        starts = stops - self.lengths
        differs = codes != np.repeat(codes[starts], self.lengths)
        if differs.any():
            index = np.searchsorted(stops, np.argmax(differs), "right")
            raise ValueError(
                f"{column!r} changes within sequence {self._name(index)}. For one "
                f"label a frame, use sequences({column!r})."
            )
        return np.asarray(values[starts])

    def to_rows(self, results: Any, columns: Any = None) -> Any:
        """Put per-frame results, such as paths, in the order of the table's rows.

        Parameters
        ----------
        results : n_sequences arrays of shape (n_frames,) or (n_frames, n_columns)
        columns : list of names, default=None
            For 2-D results. None keeps their own, or numbers them.

        Returns
        -------
        Series or DataFrame
            With the table's index.
        """
        if any(
            np.isscalar(result) and not (isinstance(result, str) and len(result) == n)
            for result, n in zip(frames_of(results), self.lengths)
        ):
            raise ValueError(
                "results must have one entry a frame. For one a sequence, such as a "
                "class, use pandas.Series(results, index=long.ids)."
            )
        frames, lengths = _joined(results, columns)
        if len(lengths) != len(self.lengths):
            raise ValueError(
                f"There are {len(lengths)} results for {len(self.lengths)} sequences."
            )
        if (wrong := np.flatnonzero(lengths != self.lengths)).size:
            raise ValueError(
                f"Sequence {self._name(wrong[0])} has {self.lengths[wrong[0]]} rows, "
                f"but its result has {lengths[wrong[0]]}."
            )
        return frames.iloc[np.argsort(self._order)].set_axis(self._table.index)

    def _name(self, index: Any) -> str:
        return repr(self.ids[[index]].tolist()[0])

    def _key(self, name: Any, role: str) -> Any:
        """Return a column or index level that has no gaps, as an Index."""
        import pandas as pd

        table = self._table
        if name in table.columns:
            if table[name].ndim > 1:
                raise ValueError(f"The table has several columns called {name!r}.")
            values = pd.Index(table[name], name=name, tupleize_cols=False)
        elif name in table.index.names:
            values = table.index.get_level_values(name)
        else:
            raise ValueError(
                f"The {role} column {name!r} is not among {list(table.columns)}."
            )
        if (missing := values.isna()).any():
            raise ValueError(
                f"The {role} column {name!r} is missing in {missing.sum()} of the "
                f"rows, first at index {table.index[np.argmax(missing)]}."
            )
        return values


def to_long(
    X: Any,
    ids: Any = None,
    *,
    columns: Any = None,
    id: Hashable = "id",
    time: Hashable = "time",
) -> Any:
    """Lay sequences out as a pandas DataFrame with one row a frame.

    Parameters
    ----------
    X : n_samples sequences, each of shape (n_frames, n_features) or (n_frames,)
    ids : array-like of shape (n_samples,), default=None
        None numbers the sequences.
    columns : list of names, default=None
        None keeps the sequences' own, or numbers them.
    id, time : column names, default="id" and "time"
        Time is the index of pandas sequences, and otherwise counts from 0.

    Returns
    -------
    DataFrame of shape (total number of frames, 2 + n_features)

    Examples
    --------
    >>> from skgm.preprocessing import to_long
    >>> to_long([[5, 6], [7]], ["a", "b"], columns=["x"]).to_dict("list")
    {'id': ['a', 'a', 'b'], 'time': [0, 1, 0], 'x': [5, 6, 7]}
    """
    import pandas as pd

    frames, lengths = _joined(X, columns)
    ids = pd.Index(range(len(lengths)) if ids is None else ids).to_flat_index()
    if len(ids) != len(lengths) or not ids.is_unique:
        raise ValueError(f"ids must be {len(lengths)} distinct values, one a sequence.")
    table = pd.DataFrame(frames).reset_index(drop=True)
    for name, values in (time, frames.index), (id, ids.repeat(lengths)):
        if name in table.columns:
            raise ValueError(f"{name!r} is a column already: pass another id or time.")
        table.insert(0, name, values.to_flat_index())
    return table


def _check_orderable(times: Any) -> None:
    text = times.inferred_type in ("string", "bytes", "mixed", "mixed-integer")
    if text or not getattr(times, "ordered", True):
        raise TypeError(
            f"The time column {times.name!r} holds text or unordered categories, in "
            "which '10' comes before '9'. Convert it with pandas.to_datetime or "
            "pandas.to_numeric."
        )


def _positions(lengths: Array) -> Array:
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def _joined(X: Any, columns: Any) -> tuple[Any, Array]:
    """Return all frames as one Series or DataFrame indexed by time, and the lengths."""
    import pandas as pd

    items = [list(x) if isinstance(x, str) else x for x in as_sequence_list(X)]
    names = [column_names(item) if is_table(item) else None for item in items]
    items = [as_array(x) if is_table(x) and not is_pandas(x) else x for x in items]
    shapes = [np.shape(item) for item in items]
    for index, shape in enumerate(shapes):
        if len(shape) not in (1, 2) or shape[1:] != shapes[0][1:]:
            raise ValueError(
                f"Sequence {index} has shape {shape}, but all need (n_frames,), or "
                "(n_frames, n_columns) with the same columns."
            )
        if names[index] != names[0]:
            raise ValueError(f"Sequence {index} has other columns than sequence 0.")
    lengths = np.array([shape[0] for shape in shapes])
    if all(map(is_pandas, items)):
        frames = pd.concat(items)
    else:
        join = np.ma.concatenate if any(map(np.ma.is_masked, items)) else np.concatenate
        values = join(items)
        kind = pd.Series if values.ndim == 1 else pd.DataFrame
        frames = kind(values, index=_positions(lengths))
        columns = names[0] if columns is None else columns
    if columns is not None:
        frames = pd.DataFrame(frames).set_axis(columns, axis=1)
    return frames, lengths
