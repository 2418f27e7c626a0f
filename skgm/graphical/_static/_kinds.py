"""Whether a column of numbers holds measurements or the codes of categories."""

from __future__ import annotations

import numpy as np

from ..._data import Array
from .._columns import MOST_CODES, Column

# With fewer rows for each value, a table cannot be estimated.
_LEAST_REPEATS = 5


def is_measured(column: Column, weights: Array) -> bool:
    """Tell whether a column holds numbers that are no codes, whatever their dtype."""
    if not column.holds_numbers:
        return False
    if _has_fractions(column, weights):
        return True
    if len(column.distinct[1]) <= MOST_CODES:
        return False
    values, counts = _histogram(column, weights)
    if len(values) <= MOST_CODES:
        return False
    if counts.mean() < _LEAST_REPEATS or _is_smooth(counts):
        return True
    # A stray code, which some folds lack, must not change the column's kind.
    if (counts >= np.median(counts) / 4).sum() <= MOST_CODES:
        return False
    # Any number of codes may come from a label encoder, which counts from 0 or 1.
    span = values[-1] - values[0]
    return bool(abs(values[0]) > span / 10 or span >= 2 * len(values))


def is_countable(column: Column, weights: Array) -> bool:
    """Tell whether a model that has only tables can learn from a column."""
    if not is_measured(column, weights):
        return True
    if _has_fractions(column, weights):
        return False
    return bool(_histogram(column, weights)[1].mean() >= _LEAST_REPEATS)


def _has_fractions(column: Column, weights: Array) -> bool:
    if column.data.dtype.kind in "iub":
        return False
    return bool((abs(np.modf(column.numbers()[weights > 0])[0]) > 0).any())


def _histogram(column: Column, weights: Array) -> tuple[Array, Array]:
    """Return the sorted values, and their numbers of rows."""
    index, distinct = column.distinct
    used = (weights > 0) & (index >= 0)
    counts = np.bincount(index[used], weights[used], len(distinct))
    values = np.array(distinct, np.float64)[counts > 0]
    order = values.argsort()
    return values[order], counts[counts > 0][order] / weights[used].min(initial=1)


def _is_smooth(counts: Array) -> bool:
    """Tell a measurement's histogram from that of codes, which is flat or ragged."""
    heights = np.sqrt(counts[counts >= np.median(counts) / 8])
    # The square root of a count has a variance of 1/4 by chance alone.
    return bool(heights.var() > np.mean(np.diff(heights) ** 2) + 0.25)
