"""From a table of named states and numbers to the codes that inference reads."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import check_array

from .._data import Array, check_parameter, is_missing, ragged

States: TypeAlias = Mapping[Hashable, Sequence[Any]]

# A NaN, or a float beside them in an array, turns a column of codes into floats.
# The probability of a category that training lacked, where all models must agree.
UNSEEN = 1e-6
_MOST_FLOAT_CODES = 20
_LARGEST_VALUE = 1e100


class Column:
    """One column of a table: a pandas Series or a 1-D array."""

    def __init__(self, name: Hashable, data: Any) -> None:
        self.name, self.data = name, data

    @cached_property
    def distinct(self) -> tuple[Array, list[Any]]:
        """Each row's index into the distinct values (-1 if missing), and those."""
        data = self.data
        try:
            if hasattr(data, "cat"):
                return np.asarray(data.cat.codes), data.cat.categories.tolist()
            if hasattr(data, "factorize"):
                from pandas import factorize

                # Python's strings are read twice as fast from a bare array.
                is_bare = getattr(data.dtype, "storage", None) == "python"
                index, values = factorize(np.asarray(data) if is_bare else data)
                return index, values.tolist()
            if data.dtype != object:
                values, index = np.unique(data, return_inverse=True)
                values = values.tolist()
            else:
                values = list(dict.fromkeys(data))
                places = {value: k for k, value in enumerate(values)}
                index = np.fromiter(map(places.get, data), np.intp, len(data))
        except TypeError as error:
            raise TypeError(
                f"Column {self.name!r} holds a value that cannot be a state: each "
                f"argument must be a string or a number ({error})."
            ) from error
        known = np.array([not is_missing(value) for value in values])
        renumbered = np.where(known, np.cumsum(known) - 1, -1)
        return renumbered[index], [v for v, kept in zip(values, known) if kept]

    @property
    def _is_numeric(self) -> bool:
        return isinstance(self.data.dtype, np.dtype) and self.data.dtype.kind in "fiub"

    @property
    def missing(self) -> Array:
        return (
            np.isnan(np.asarray(self.data))
            if self._is_numeric
            else self.distinct[0] < 0
        )

    @property
    def is_whole(self) -> bool:
        """Whether it holds no fraction, so that its values could be states."""
        values = self.distinct[1]
        return not any(_is_float(v) and not float(v).is_integer() for v in values)

    @property
    def is_continuous(self) -> bool:
        """Whether it holds floats, other than a few whole ones."""
        if (
            self._is_numeric
            and (np.modf(np.asarray(self.data, float))[0] ** 2 > 0).any()
        ):
            return True
        values = self.distinct[1]
        if hasattr(self.data, "cat") or not any(map(_is_float, values)):
            return False
        if len(values) <= _MOST_FLOAT_CODES and self.is_whole:
            return False
        return self.data.dtype.kind == "f" or all(isinstance(v, Real) for v in values)

    @property
    def is_scattered(self) -> bool:
        """Whether it holds many integers that, unlike codes, lie far apart."""
        values = self.distinct[1]
        return (
            len(values) > _MOST_FLOAT_CODES
            and not hasattr(self.data, "cat")
            and self.data.dtype.kind in "iuO"
            and all(isinstance(value, Integral) for value in values)
            and int(max(values)) - int(min(values)) >= 2 * len(values)
        )

    def states(self) -> list[Any]:
        """Return its categories, or else its values in order."""
        values = [
            v.item() if isinstance(v, np.generic) else v for v in self.distinct[1]
        ]
        if hasattr(self.data, "cat"):
            return values
        try:
            return sorted(values)
        except TypeError:
            return sorted(values, key=repr)

    def codes(self, states: Sequence[Any], is_open: bool) -> tuple[Array, Array]:
        """Return state numbers, -1 if missing or unseen; and which rows are unseen."""
        index, values = self.distinct
        places = {state: k for k, state in enumerate(states)}
        found = [places.get(value, -2) for value in values]
        if -2 in found and not all(isinstance(value, str) for value in values):
            # A network file names states "TRUE" or "1", which a table reader converts.
            parsed = [_parsed(state) for state in states]
            if len(set(parsed)) == len(states):
                places |= {state: k for k, state in enumerate(parsed)}
                found = [places.get(value, -2) for value in values]
        codes = np.array([*found, -1])[index]
        unseen = codes == -2
        if unseen.any():
            if not is_open:
                raise ValueError(
                    f"Node {self.name!r} has no state "
                    f"{values[index[unseen.argmax()]]!r}. Its states are "
                    f"{brief(states)}."
                )
            codes[unseen] = -1
        return codes, unseen

    def numbers(self) -> Array:
        """Return floats, NaN if missing."""
        data = self.data
        if not self._is_numeric:
            index, values = self.distinct
            for value in values:
                if not isinstance(value, Real | np.bool_):
                    raise ValueError(
                        f"Node {self.name!r} is continuous, but was given {value!r}."
                    )
            data = np.array([*values, np.nan], np.float64)[index]
        numbers = np.asarray(data, np.float64)
        if (huge := abs(numbers) > _LARGEST_VALUE).any():
            raise ValueError(
                f"Row {huge.argmax()} of column {self.name!r} is {numbers[huge][0]:g}. "
                f"Values must lie within +-{_LARGEST_VALUE:g}, or be NaN if missing."
            )
        return numbers

    def spelled(self, states: Sequence[Any]) -> Array:
        """Return the states, as booleans or numbers if the column holds them so."""
        values = self.distinct[1]
        is_text = any(isinstance(value, str) for value in values)
        # A column that is all NaN has floats only by default.
        if not is_text and (values or self.data.dtype.kind in "biu"):
            states = [_parsed(state) for state in states]
        return state_array(states)

    def filled(self, best: Array) -> Any:
        """Return the data with `best` in the gaps."""
        data, missing = self.data, self.missing
        if not missing.any():
            return data
        if self._is_numeric and (
            best.dtype.kind == "f" or (best.dtype.kind == "b" and not missing.all())
        ):
            best = best.astype(data.dtype)
        if hasattr(data, "mask"):
            try:
                return data.mask(missing, best)
            except (TypeError, ValueError):  # Its dtype has no room for these values.
                return data.astype(object).mask(missing, best).infer_objects()
        numeric = data.dtype.kind == "f" and best.dtype.kind in "fiub"
        return np.where(missing, best if numeric else best.astype(object), data)


def _is_float(value: Any) -> bool:
    return isinstance(value, float | np.floating)


def _parsed(state: Any) -> Any:
    """Return what a table reader makes of a state's name."""
    if not isinstance(state, str):
        return state
    if state.lower() in ("true", "false"):
        return state.lower() == "true"
    if re.fullmatch(r"-?\d+(\.\d+)?", state):
        return float(state) if "." in state else int(state)
    return state


def brief(items: Collection[Any]) -> str:
    shown = [repr(item) for item in list(items)[:12]]
    return ", ".join(shown + [f"... ({len(items)} in all)"] * (len(items) > 12))


def as_table(X: Any) -> Any:
    """Return a DataFrame as it is, and anything else as a 2-D array."""
    if hasattr(X, "columns"):
        if 0 in X.shape:
            raise ValueError(f"X is empty: its shape is {X.shape}.")
        names = list(X.columns)
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"X has more than one column named {twice!r}.")
        return X
    if isinstance(X, np.ma.MaskedArray):
        X = np.array(X.tolist(), object)
    elif isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, object)  # Numbers beside text must not become text.
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def read_columns(table: Any, names: Sequence[Hashable]) -> dict[Hashable, Column]:
    """Split the result of `as_table`; `names` are used for an array."""
    if not hasattr(table, "columns"):
        return {name: Column(name, table[:, k]) for k, name in enumerate(names)}
    read = (lambda data: data) if hasattr(table, "iloc") else np.asarray
    return {name: Column(name, read(table[name])) for name in table.columns}


def state_array(states: Sequence[Any]) -> Array:
    """Return the states as an array, without changing the type of any."""
    if len({type(state) for state in states}) == 1 and np.ndim(states[0]) == 0:
        return np.array(states)
    return ragged(states)


def stack(columns: Sequence[Array]) -> Array:
    """Join columns in an array, of objects unless all are numbers."""
    numeric = all(column.dtype.kind in "fiub" for column in columns)
    return np.column_stack([c if numeric else c.astype(object) for c in columns])


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of the variables in each row.

    Attributes
    ----------
    codes : ndarray of shape (n_rows, n_discrete)
        -1 where unknown.
    values : ndarray of shape (n_rows, n_continuous)
        NaN where unknown.
    soft : dict
        From the number of a discrete variable to likelihoods (n_rows, n_states).
    """

    codes: Array
    values: Array
    soft: dict[int, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Evidence:
        soft = {variable: table[rows] for variable, table in self.soft.items()}
        return Evidence(self.codes[rows], self.values[rows], soft)

    @property
    def shown(self) -> Array:
        """Whether any row shows each discrete variable, then each continuous one."""
        return np.r_[(self.codes >= 0).any(0), ~np.isnan(self.values).all(0)]

    @staticmethod
    def join(parts: Sequence[Evidence]) -> Evidence:
        """Put blocks of hard evidence end to end."""
        codes, values = zip(*((part.codes, part.values) for part in parts))
        return Evidence(np.concatenate(codes), np.concatenate(values))

    def distinct(self, weights: Array) -> tuple[Evidence, Array]:
        """Merge equal rows and sort them, so that their given order cannot matter."""
        values = np.nan_to_num(self.values, nan=np.inf)
        keys = [*self.codes.T, *values.T, *(c for t in self.soft.values() for c in t.T)]
        order = np.lexsort(keys)
        new = np.arange(len(self)) == 0
        for key in keys:
            ordered = key[order]
            new[1:] |= ordered[1:] != ordered[:-1]
        return self[order[new]], np.add.reduceat(weights[order], np.flatnonzero(new))


def check_node(name: Any, nodes: Collection[Hashable], where: str) -> None:
    if not isinstance(name, Hashable) or name not in nodes:
        raise ValueError(
            f"{where} names {name!r}, which is no node of the network. Its nodes are "
            f"{brief(nodes)}."
        )


def encode(
    columns: Mapping[Hashable, Column],
    n_rows: int,
    states: States,
    continuous: Sequence[Hashable] = (),
    soft: Mapping[Hashable, Any] | None = None,
    open_nodes: Collection[Hashable] = (),
    where: str = "X",
) -> tuple[Evidence, dict[Hashable, Array]]:
    """Return the evidence, and for each open node the rows with an unseen state."""
    numbers = {
        name: k for names in (states, continuous) for k, name in enumerate(names)
    }
    codes = np.full((len(states), n_rows), -1, np.int64)
    values = np.full((n_rows, len(continuous)), np.nan)
    unseen = {}
    for name, column in columns.items():
        check_node(name, numbers, where)
        if name in states:
            codes[numbers[name]], rows = column.codes(states[name], name in open_nodes)
            if rows.any():
                unseen[name] = rows
        else:
            values[:, numbers[name]] = column.numbers()
    if soft is not None and not isinstance(soft, Mapping):
        raise TypeError(f"soft must be a dict by node, not {type(soft).__name__}.")
    likelihoods = {}
    for name, given in (soft or {}).items():
        check_node(name, numbers, "soft")
        if name not in states:
            raise ValueError(
                f"Node {name!r} is continuous, and takes no soft evidence."
            )
        likelihoods[numbers[name]] = _likelihoods(name, given, states[name], n_rows)
    return Evidence(np.ascontiguousarray(codes.T), values, likelihoods), unseen


def _likelihoods(
    name: Hashable, given: Any, states: Sequence[Any], n_rows: int
) -> Array:
    label = f"The soft evidence on {name!r}"
    if isinstance(given, Mapping) or hasattr(given, "columns"):
        keys = list(given.keys() if isinstance(given, Mapping) else given.columns)
        table = np.zeros((n_rows, len(states)))
        for key, code in zip(keys, Column(name, ragged(keys)).codes(states, False)[0]):
            shape = (n_rows,) if np.ndim(given[key]) else ()
            table[:, code] = check_parameter(given[key], label, shape)
    else:
        table = check_parameter(given, label, (n_rows, len(states)))
    if (table < 0).any():
        raise ValueError(f"{label} contains a negative likelihood.")
    return table
