import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.datasets import load_breast_cancer

from skgm.decomposition import FactorAnalysis, ProbabilisticPCA


@pytest.mark.parametrize("cls", [FactorAnalysis, ProbabilisticPCA])
def test_a_general_optimiser_gains_nothing(cls):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 1)) * [1, 2, 0.5, 1] + rng.normal(size=(90, 4))
    X[:20, 0] = X[10:35, 2] = np.nan
    model, seen = cls(1).fit(X), ~np.isnan(X)

    def loss(point):
        mean, loadings, noise = np.split(point, [4, 8])
        matrix = np.outer(loadings, loadings) + np.exp(noise) * np.eye(4)
        return -sum(
            multivariate_normal(mean[own], matrix[own][:, own])
            .logpdf(X[(seen == own).all(axis=1)][:, own])
            .sum()
            for own in np.unique(seen, axis=0)
        )

    start = np.r_[np.zeros(4), np.ones(4), np.zeros(np.size(model.noise_variance_))]
    assert model.history_[-1] == pytest.approx(-minimize(loss, start).fun, abs=2e-3)


@pytest.mark.filterwarnings("ignore:Heywood")
def test_nearly_noiseless_features_do_not_slow_the_fit():
    X = load_breast_cancer().data
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    model = FactorAnalysis(5).fit(X)
    assert model.converged_ and model.n_iter_ < 40
    assert np.diff(model.history_).min() > -1e-6
