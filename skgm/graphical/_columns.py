"""The columns of a table, and how their values match a node's states."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from .._data import Array, is_missing, is_pandas, ragged

# The probability of a category that training lacked, where all models must agree.
UNSEEN = 1e-6
# A column with this many values, none of them seen in training, is some other column.
_MOST_UNSEEN = 10
# Up to this many whole numbers, or dates, are taken for categories.
MOST_CODES = 20
_LARGEST_VALUE = 1e100
_NUMBER = Real | Decimal | np.bool_


class Column:
    """One column of a table: a pandas Series, which is quick to code, or a 1-D array.

    `categories` are those that the column's type declares, if any.
    """

    def __init__(
        self, name: Hashable, data: Any, categories: list[Any] | None = None
    ) -> None:
        if is_pandas(data):
            if data.dtype.name == "category":
                categories = data.cat.categories.tolist()
        elif data.dtype.kind in "mM":
            # Finer units would become integers.
            data = data.astype(f"{data.dtype.kind}8[us]").astype(object)
        self.name, self.data, self.categories = name, data, categories

    def __getitem__(self, rows: Array) -> Column:
        return Column(self.name, self.data[rows], self.categories)

    @cached_property
    def distinct(self) -> tuple[Array, list[Any]]:
        """Each row's index into the distinct values (-1 if missing), and those."""
        data = self.data
        try:
            if is_pandas(data) and self.categories is not None:
                return np.asarray(data.cat.codes), self.categories
            if is_pandas(data):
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
        return not any(map(_is_fraction, self.distinct[1]))

    @property
    def holds_numbers(self) -> bool:
        """Whether all its values are numbers, and its type does not say categories."""
        return self.categories is None and (
            self._is_numeric or all(isinstance(v, _NUMBER) for v in self.distinct[1])
        )

    def states(self) -> list[Any]:
        """Return its categories, or else its values in order."""
        if self.categories is not None:
            return self.categories
        values = [
            v.item() if isinstance(v, np.generic) else v for v in self.distinct[1]
        ]
        if len(values) > MOST_CODES and isinstance(values[0], date | time | timedelta):
            raise ValueError(
                f"Column {self.name!r} holds {len(values)} dates or durations, which "
                "are neither numbers nor categories. Leave it out, or convert it."
            )
        try:
            return sorted(values)
        except TypeError:
            return sorted(values, key=repr)

    def codes(self, states: Sequence[Any], is_open: bool) -> tuple[Array, Array]:
        """Return state numbers, -1 if missing or unseen; and which rows are unseen."""
        index, values = self.distinct
        codes = np.array([*_find(values, states, is_open), -1])[index]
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

    def check_unseen(self, states: Sequence[Any], unseen: Array) -> None:
        """Refuse values that are not new categories, but another kind of data."""
        index, values = self.distinct
        new = [values[k] for k in np.unique(index[unseen])]
        are_numbers = [isinstance(state, _NUMBER) for state in states]
        fractions = [value for value in new if _is_fraction(value)]
        if fractions and all(are_numbers) and not any(map(_is_fraction, states)):
            raise ValueError(
                f"Column {self.name!r} holds {fractions[0]}, but its states are the "
                f"whole numbers {brief(states)}. Round it, or fit a BayesianNetwork "
                f"with categories={{{self.name!r}: 'continuous'}}."
            )
        if unseen.sum() < (index >= 0).sum():
            return
        is_other_type = {isinstance(v, _NUMBER) for v in new}.isdisjoint(are_numbers)
        if is_other_type or (len(new) > 1 and unseen.sum() >= _MOST_UNSEEN):
            raise ValueError(
                f"No value of column {self.name!r} was seen in fit: it holds "
                f"{brief(new)}, but its states are {brief(states)}. Write it as in "
                "training, or set it to NaN to go without it."
            )

    def numbers(self) -> Array:
        """Return floats, NaN if missing."""
        data = self.data
        if not self._is_numeric:
            index, values = self.distinct
            for value in values:
                if not isinstance(value, _NUMBER):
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
        """Return the states as the column writes them, such as 1 for "1"."""
        values = self.distinct[1]
        own = dict(zip(_find(values, states, False), values))
        if any(isinstance(value, str) for value in values):
            if not any(isinstance(state, str) for state in states):
                states = list(map(str, states))
        # A column that is all NaN has floats only by default.
        elif values or self.data.dtype.kind in "biu":
            states = [_parsed(state) for state in states]
        return state_array(
            [s if own.get(k, s) == s else own[k] for k, s in enumerate(states)]
        )

    def filled(self, best: Array) -> Any:
        """Return the data with `best` in the gaps."""
        data, missing = self.data, self.missing
        if not missing.any():
            return data
        if self._is_numeric and (
            best.dtype.kind == "f" or (best.dtype.kind == "b" and not missing.all())
        ):
            best = best.astype(data.dtype)
        if is_pandas(data):
            try:
                return data.mask(missing, best)
            except (TypeError, ValueError):  # Its dtype has no room for these values.
                return data.astype(object).mask(missing, best).infer_objects()
        numeric = data.dtype.kind == "f" and best.dtype.kind in "fiub"
        return np.where(missing, best if numeric else best.astype(object), data)


def _is_fraction(value: Any) -> bool:
    is_float = isinstance(value, float | np.floating | Decimal)
    return is_float and not float(value).is_integer()


def _find(values: Sequence[Any], states: Sequence[Any], any_case: bool) -> list[int]:
    """Return the place of each value among the states, or -2.

    Files turn states into text, so "1", "TRUE" and "(0, 5]" match what they spell.
    """
    places = {state: k for k, state in enumerate(states)}
    found = [places.get(value, -2) for value in values]
    if -2 not in found:
        return found
    spelled, folded = (_places(map(key, states)) for key in (_as_read, _folded))
    for k, value in enumerate(values):
        if found[k] >= 0:
            continue
        place = spelled.get(_as_read(value))
        # As texts, "01" and "1" are two names.
        if place is not None and isinstance(value, str) != isinstance(
            states[place], str
        ):
            found[k] = place
        elif any_case:
            found[k] = folded.get(_folded(value), -2)
    return found


def _places(keys: Iterable[Any]) -> dict[Any, int]:
    """Number the keys, unless two are equal, which makes any match a guess."""
    listed = list(keys)
    places = {key: k for k, key in enumerate(listed)}
    return places if len(places) == len(listed) else {}


def _as_read(value: Any) -> Any:
    return value if isinstance(value, _NUMBER) else _parsed(str(value).strip())


def _folded(value: Any) -> Any:
    return value.strip().casefold() if isinstance(value, str) else value


def _parsed(state: Any) -> Any:
    """Return what a table reader makes of a state's name."""
    if not isinstance(state, str):
        return state
    if state.lower() in ("true", "false"):
        return state.lower() == "true"
    if re.fullmatch(r"-?\d+", state):
        return int(state)
    return float(state) if re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", state) else state


def brief(items: Collection[Any]) -> str:
    shown = [repr(item) for item in list(items)[:12]]
    return ", ".join(shown + [f"... ({len(items)} in all)"] * (len(items) > 12))


def state_array(states: Sequence[Any]) -> Array:
    """Return the states as an array, without changing the type of any."""
    if len({type(state) for state in states}) == 1 and np.ndim(states[0]) == 0:
        return np.array(states)
    return ragged(states)
