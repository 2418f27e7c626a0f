"""Whether a column of numbers holds measurements or the codes of categories."""

from __future__ import annotations

import numpy as np

from .._data import Array
from ._columns import Column

_MOST_CODES = 20
# With fewer rows for each value, a table cannot be estimated.
_LEAST_REPEATS = 5


def is_measured(column: Column, weights: Array) -> bool:
    """Tell whether a column holds numbers that are no codes, whatever their dtype.

    No single row can change the answer for whole numbers, so folds tend to agree.
    """
    if not column.holds_numbers:
        return False
    if _has_fractions(column, weights):
        return True
    values, counts = _histogram(column, weights)
    if len(values) <= _MOST_CODES:
        return False
    common = counts >= np.median(counts) / 4
    return common.sum() > _MOST_CODES and not _is_numbering(
        values[common], counts[common]
    )


def is_countable(column: Column, weights: Array) -> bool:
    """Tell whether a model that has only tables can learn from a column."""
    if not is_measured(column, weights):
        return True
    if _has_fractions(column, weights):
        return False
    return bool(_histogram(column, weights)[1].mean() >= _LEAST_REPEATS)


def _has_fractions(column: Column, weights: Array) -> bool:
    return bool((abs(np.modf(column.numbers()[weights > 0])[0]) > 0).any())


def _histogram(column: Column, weights: Array) -> tuple[Array, Array]:
    """Return the sorted values, and their numbers of rows."""
    numbers = column.numbers()
    used = (weights > 0) & ~np.isnan(numbers)
    values, index = np.unique(numbers[used], return_inverse=True)
    return values, np.bincount(index, weights[used] / weights[used].min(initial=1))


def _is_numbering(values: Array, counts: Array) -> bool:
    """Tell whether many whole numbers look like the output of a label encoder."""
    span = values[-1] - values[0]
    if abs(values[0]) > span / 10 or span >= 2 * len(values):
        return False
    # A measurement's histogram rises and falls smoothly. That of codes is flat or
    # ragged. The square root of a count has a variance of 1/4 by chance alone.
    heights = np.sqrt(counts)
    is_smooth = heights.var() > np.mean(np.diff(heights) ** 2) + 0.25
    return bool(counts.mean() >= _LEAST_REPEATS and not is_smooth)
