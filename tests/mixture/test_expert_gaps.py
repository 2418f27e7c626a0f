import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri
from sklearn.base import clone

from skgm.mixture import MixtureOfExperts


def table(n, gaps, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.multivariate_normal(np.zeros(3), 0.5 + 0.5 * np.eye(3), n)
    y = np.where(X[:, 0] > 0, 2 * X[:, 1] + X[:, 2], -X[:, 1]) + rng.normal(0, 0.3, n)
    return np.where(rng.random(X.shape) < gaps, np.nan, X), y


def test_gaps_bias_neither_the_slopes_nor_the_noise():
    model = MixtureOfExperts(random_state=0).fit(*table(1500, 0.3))
    slopes = model.coef_[model.coef_[:, 1].argsort()]
    assert_allclose(slopes, [[0, -1, 0], [0, 2, 1]], atol=0.1)
    assert_allclose(model.noise_variance_, 0.09, atol=0.03)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_predictions_are_integrals_over_the_gap(task):
    X, y = table(300, 0)
    y = y > 0 if task == "classification" else y
    model = MixtureOfExperts(task=task, random_state=0).fit(X, y)
    matrix = np.cov(X.T, ddof=0)
    slopes = np.linalg.solve(matrix[:2, :2], matrix[:2, 2])
    centre = X[:, 2].mean() + (X[0, :2] - X[:, :2].mean(axis=0)) @ slopes
    std = np.sqrt(matrix[2, 2] - slopes @ matrix[:2, 2])
    grid, holed = X[[0] * 4000], [[*X[0, :2], np.nan]]
    grid[:, 2] = centre + std * ndtri((np.arange(4000) + 0.5) / 4000)
    for name in ("gate_proba", "predict" if task == "regression" else "predict_proba"):
        method = getattr(model, name)
        assert_allclose(method(holed)[0], method(grid).mean(axis=0), atol=2e-3)
    expected = np.exp(model.log_likelihood(grid, y[[0] * 4000])).mean()
    assert_allclose(np.exp(model.log_likelihood(holed, y[:1])), expected, rtol=0.01)
    draws = [
        model.sample(rows, random_state=0)[0] * 1.0 for rows in (holed * 4000, grid)
    ]
    assert draws[0].std() == pytest.approx(draws[1].std(), abs=0.05)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_weights_order_and_units_are_as_without_gaps(task):
    (X, y), weights = table(120, 0.2), np.arange(120) % 3
    X, y = np.c_[X, np.full(120, np.nan)], y > 0 if task == "classification" else y
    model = MixtureOfExperts(task=task, n_init=1, max_iter=5, random_state=0)
    rows = np.arange(120).repeat(weights)[::-1]
    other = clone(model).fit(1e3 * X[rows] + 7, y[rows])
    expected = model.fit(X, y, weights).log_likelihood(X, y)
    assert_allclose(other.log_likelihood(1e3 * X + 7, y), expected, atol=1e-3)
