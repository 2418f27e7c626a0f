"""The blocked loops against NumPy, at sizes that fill their blocks and that do not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgm._jit import regression

sizes = pytest.mark.parametrize(("n_rows", "size"), [(1, 1), (4, 8), (5, 14)])


@sizes
def test_scores(n_rows, size):
    rng = np.random.default_rng(0)
    frames, centre = rng.normal(size=(500, size)), rng.normal(size=size)
    frames[3, 0] = np.nan
    whiteners, shifts = rng.normal(size=(3, n_rows, size)), rng.normal(size=(3, n_rows))
    constants = rng.normal(size=3)
    white = whiteners @ (frames - centre).T - shifts[..., None]
    assert_allclose(
        regression.whitened_scores(frames, centre, whiteners, shifts, constants),
        constants[:, None] - (white**2).sum(axis=1) / 2,
        atol=1e-11,
    )


@pytest.mark.parametrize("size", [1, 8, 14])
def test_moments_ignore_frames_of_no_weight(size):
    rng = np.random.default_rng(0)
    frames, means = rng.normal(size=(500, size)), rng.normal(size=(3, size))
    shares, gaps = rng.random((3, 500)), frames - means[:, None]
    frames[3, 0], shares[:, 3] = np.nan, 0
    first, second = np.zeros((3, size)), np.zeros((3, size, size))
    regression.dense_moments(frames, shares, means, first, second)
    assert_allclose(first, np.einsum("gt,gti->gi", shares, gaps))
    assert_allclose(second, np.einsum("gt,gti,gtj->gij", shares, gaps, gaps))
