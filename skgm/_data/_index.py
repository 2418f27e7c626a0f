"""What a pandas index says of the order of frames, and of which rows are a pair."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from ._tables import is_pandas

_TIMES = "datetime64", "datetime", "date", "period", "timedelta64", "timedelta"
# Text of this form sorts as its dates do.
_ISO_DATE = re.compile(r"\d{4}([-/])[01]\d(\1[0-3]\d\b.*|\1[0-3]\dT.*)?")


def check_time_order(item: Any, number: int) -> None:
    """Refuse a sequence whose index holds times that go backwards."""
    if not is_pandas(item) or not len(item):
        return
    times = item.index.get_level_values(-1)
    if times.is_monotonic_increasing:
        return
    is_dated = all(isinstance(t, str) and _ISO_DATE.fullmatch(t) for t in times)
    if is_dated or times.inferred_type in _TIMES:
        at = np.argmin(np.asarray(times[1:] >= times[:-1])) if len(times) > 1 else -1
        raise ValueError(
            f"Sequence {number} of X is not in order of time: its index has "
            f"{times[at + 1]} after {times[at]}. Put the oldest frame first with "
            "sort_index(), or keep this order with reset_index(drop=True)."
        )


def paired(first: Any, second: Any, names: str) -> Any:
    """Return `second` in the order of `first`, if both are pandas objects with keys.

    An index that only counts rows from 0 holds no keys.
    """
    if not (is_pandas(first) and is_pandas(second)) or len(first) != len(second):
        return second
    keys, others = first.index, second.index
    if keys.equals(others):
        return second
    counts = any(index.tolist() == list(range(len(index))) for index in (keys, others))
    matches = keys.is_unique and others.is_unique and keys.isin(others).all()
    if counts == matches:
        raise ValueError(
            f"{names} have different indexes, which do not show what belongs together. "
            "Give both the same index, or pair them by position with to_numpy()."
        )
    return second.iloc[others.get_indexer(keys)] if matches else second
