import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.datasets import load_wine

from skgm.mixture import GaussianMixture
from skgm.sequence import GaussianHMM


def holed(X, part):
    return np.where(np.random.default_rng(0).random(X.shape) < part, np.nan, X)


@pytest.mark.parametrize("is_chain", [False, True])
def test_wine_with_gaps_keeps_its_shape(is_chain):
    X = load_wine().data
    if is_chain:
        model = GaussianHMM(3, covariance_type="full", random_state=0)
        model.fit([holed(X, 0.1)])
    else:
        model = GaussianMixture(3, random_state=0).fit(holed(X, 0.1))
    assert model.converged_ and model.n_iter_ < 100
    assert (np.diff(model.history_) > -1e-8).all()
    std = X.std(axis=0)
    assert np.linalg.eigvalsh(model.covariances_ / std / std[:, None]).min() > 1e-3


def test_the_hidden_cells_stay_likely():
    rng = np.random.default_rng(1)
    truth = multivariate_normal(np.zeros(12), 0.5 + 0.5 * np.eye(12))
    X, fresh = truth.rvs(60, rng), truth.rvs(1000, rng)
    model = GaussianMixture().fit(holed(X, 0.2))
    assert model.score(fresh) > truth.logpdf(fresh).mean() - 5


def test_an_optimum_above_the_floor_is_unchanged():
    X = holed(load_wine().data, 0.3)
    plain = GaussianMixture(variance_floor=0).fit(X)
    assert_allclose(GaussianMixture().fit(X).covariances_, plain.covariances_)


@pytest.mark.parametrize("start", ["random", "wide", "left-right"])
def test_the_floor_does_not_follow_a_poor_start(start):
    X = np.random.default_rng(2).normal(size=(8, 40, 12))
    X[:, 17:] += 100
    X = holed(X, 0.3)
    if start == "left-right":
        model = GaussianHMM(2, covariance_type="full", topology=start).fit(X)
    else:
        wide = {"means": [[0] * 12, [100] * 12], "covariances": [1e3 * np.eye(12)] * 2}
        model = GaussianMixture(2, init=wide if start == "wide" else start)
        model.set_params(random_state=0).fit(X.reshape(-1, 12))
    assert_allclose(model.covariances_.diagonal(0, 1, 2).mean(), 1, atol=0.1)
