"""The hand-written vectors, on this processor and on one with no extensions."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgm._jit._compile import wide_vectors
from skgm._jit._vectors import (
    LANES,
    aligned,
    load,
    multiply,
    padded,
    spread,
    store,
    total,
    transpose,
    where_above,
)


@numba.njit
def product(a, b, out, add):
    wide_vectors()
    multiply(a, b, out, add)


@numba.njit
def turn(source, out):
    transpose(source, out)


@numba.njit
def allocate(n_rows, n_columns):
    return aligned(n_rows, n_columns)


@numba.njit
def arithmetic(rows, start):
    a, b = load(rows, 0, start), load(rows, 1, start)
    store(rows, 2, start, where_above(a, b, (a + b) * a / b - spread(2.0)))
    return total(a)


@pytest.mark.parametrize("add", [False, True])
def test_products_of_every_shape_of_block(add):
    rng = np.random.default_rng(0)
    for n_rows in (1, 3, 4, 9):
        for width in LANES * np.array([1, 2, 3, 4, 7]):
            # The left factor may have any strides.
            a, b = rng.normal(size=(10, n_rows + 1)).T[1:, ::2], rng.random((5, width))
            out = rng.normal(size=(n_rows + 1, width + 3))
            expected = out.copy()
            expected[:n_rows, :width] = a @ b + add * out[:n_rows, :width]
            product(a, b, out, add)
            assert_allclose(out, expected, atol=1e-13)


def test_transposes_of_thin_and_overlapping_squares():
    whole = np.random.default_rng(0).normal(size=(20, 21))
    for n_rows in (0, 1, 7, 8, 9, 19):
        for n_columns in (1, 3, 8, 13, 16):
            source = whole[1 : 1 + n_rows, 2 : 2 + n_columns]
            out = np.zeros((n_columns + 1, n_rows + 2))
            turn(source, out)
            assert_allclose(out, np.pad(source.T, [(0, 1), (0, 2)]), rtol=0)


@pytest.mark.parametrize("make", [aligned, allocate])
def test_aligned_zeros_inside_and_outside_kernels(make):
    for _ in range(3):
        result = make(3, 10)
        assert_allclose(result, np.zeros((3, 16)))
        assert result.ctypes.data % 64 == 0
        result[:] = 1.0
    assert make(0, 3).shape == (0, 8)


def test_arithmetic_off_the_cache_lines():
    rows = np.random.default_rng(0).normal(size=(3, LANES + 3))
    rows[1, 2] = np.nan
    expected, (a, b) = rows.copy(), rows[:2, 1:-2]
    expected[2, 1:-2] = np.where(a > b, (a + b) * a / b - 2, 0)
    assert arithmetic(rows, 1) == pytest.approx(a.sum())
    assert_allclose(rows, expected)


def test_padded_rows_start_on_cache_lines():
    matrix = np.arange(30.0).reshape(3, 10)
    result = padded(matrix)
    assert_allclose(result, np.pad(matrix, [(0, 0), (0, 6)]))
    assert result.ctypes.data % 64 == 0


@pytest.mark.slow
def test_a_generic_processor(tmp_path):
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    run = subprocess.run(
        [sys.executable, "-m", "pytest", __file__, "-k", "not generic"],
        env=os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
