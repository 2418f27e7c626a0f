"""The measures for choosing edges, against correlations taken pair by pair."""

import numpy as np
from numpy.testing import assert_allclose

from skgm.metrics import conditional_mutual_information, explaining_away_residual


def information(x, z):
    return -0.5 * np.log(1 - np.corrcoef(x, z)[0, 1] ** 2)


def test_measures_equal_their_definitions_in_any_units():
    rng = np.random.default_rng(0)
    y, Z = rng.integers(3, size=200), rng.normal(size=(200, 3))
    X = rng.normal(size=(200, 2)) + Z[:, :2] * y[:, None]
    X[::7, 0] = Z[::5, 1] = np.nan
    weights = rng.integers(3, size=200)
    within, overall = np.zeros((2, 2, 3))
    for i, j in np.ndindex(2, 3):
        rows = np.repeat(np.arange(200), weights * ~np.isnan(X[:, i] + Z[:, j]))
        x, z, labels = X[rows, i], Z[rows, j], y[rows]
        overall[i, j] = information(x, z)
        for chosen in labels == np.arange(3)[:, None]:
            within[i, j] += chosen.mean() * information(x[chosen], z[chosen])
    moved = X * 1e-8, Z + 1e6, y
    assert_allclose(
        conditional_mutual_information(*moved, sample_weight=weights), within
    )
    assert_allclose(
        explaining_away_residual(*moved, sample_weight=weights), within - overall
    )


def test_constants_and_tiny_classes_carry_no_information():
    Z = np.c_[np.full(4, 0.1), np.full(4, np.nan)]
    assert not explaining_away_residual([1, 2, 4, 3], Z, [0, 0, 0, 0]).any()
    assert conditional_mutual_information([1, 2, 4], [3, 1, 2], [0, 0, 1]) == 0
