"""Statistics: named arrays that add."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from .._data import Array

# The first axis of each array runs over segments: one a sequence, or one in all.
Statistics: TypeAlias = dict[str, Array]


def sum_statistics(parts: Iterator[Statistics]) -> Statistics:
    """Add in the order given, so that the sum does not depend on the threads.

    The first part is overwritten.
    """
    total = next(parts)
    for part in parts:
        for name, value in part.items():
            total[name] += value
    return total


def merge_statistics(parts: list[Statistics]) -> Statistics:
    """Add those of several partitions, which stay as they are and may lack names."""
    total: Statistics = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total.get(name, 0) + value
    return total


def segment_sums(table: Array, segments: Array) -> Array:
    """Sum a table (n_rows, n_frames) to (n_segments, n_rows)."""
    return np.add.reduceat(table, segments[:-1], axis=1).T
