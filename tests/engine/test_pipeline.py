"""The shortened compiler keeps arrays alive, frees them, and leaves no trace."""

import gc
import sys
import tracemalloc

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skgm._jit._compile import helper, inline, kernel
from skgm._jit._vectors import aligned

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


@inline
def row_sum(rows, i):
    row = rows[i]
    return row[0] + row[-1]


@helper
def last_rows(rows):
    return rows[1:]


@kernel
def fresh_view(given):
    kept = aligned(1, 1)
    for value in given:
        rows = aligned(1000, 8)
        rows[1, 0] = value
        kept = last_rows(rows)
        kept[0, 1] = row_sum(kept, 0) + 1.0
    return kept[0]


@kernel
def chosen_sum(values, chosen):
    return values[chosen][0] + values[chosen][1]


def test_views_outlive_their_kernel_and_nothing_leaks():
    given = np.arange(50.0)
    first, n_references = fresh_view(given), sys.getrefcount(given)
    tracemalloc.start()
    try:
        for _ in range(5):
            fresh_view(-given)
            fresh_view(given)
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 64_000 < peak < 5 * 64_000
    assert sys.getrefcount(given) == n_references
    assert_array_equal(first, [49, 50, 0, 0, 0, 0, 0, 0])


def test_indexing_by_an_array_counts_as_allocating():
    assert chosen_sum(np.arange(5.0), np.array([4, 2])) == 6


@pytest.mark.parametrize("is_enabled", [False, True])
def test_the_collector_is_left_as_it_was_after_an_error(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        with pytest.raises(numba.TypingError):
            kernel(lambda x: x.absent)(1.0)
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()
