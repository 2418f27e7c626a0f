"""Independent and multilevel factor analysis."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from skgm.decomposition import (
    FactorAnalysis,
    IndependentFactorAnalysis,
    MultilevelFactorAnalysis,
)

both = pytest.mark.parametrize(
    "cls", [IndependentFactorAnalysis, MultilevelFactorAnalysis]
)


def mixed(n=300, size=6, noise=0.4, gaps=0.0):
    rng = np.random.default_rng(1)
    sources = np.column_stack([rng.laplace(size=n), rng.uniform(-2, 2, n)])
    X = sources @ rng.normal(size=(2, size)) + rng.normal(5, noise, (n, size))
    return np.where(rng.random(X.shape) < gaps, np.nan, X), sources


def match(found, sources):
    """The worst source's correlation with its best estimate."""
    size = sources.shape[1]
    return abs(np.corrcoef(sources.T, found.T)[:size, size:]).max(axis=1).min()


def enumerate_states(model, x):
    """Return the likelihood, and the sources' posterior mean and covariance."""
    o = ~np.isnan(x)
    mixing, noise = model.components_[:, o], np.diag(model.noise_variance_[o])
    if isinstance(model, MultilevelFactorAnalysis):
        noise = noise + mixing.T @ np.diag(model.hidden_noise_variance_) @ mixing
        mixing = model.hidden_components_ @ mixing
    total, first, second = 0, 0, 0
    for state in product(range(model.n_mix), repeat=2):
        mean = model.source_means_[(0, 1), state]
        prior = np.diag(model.source_variances_[(0, 1), state])
        gap, full = (
            (x - model.mean_)[o] - mean @ mixing,
            mixing.T @ prior @ mixing + noise,
        )
        p = model.source_weights_[(0, 1), state].prod() * multivariate_normal(
            cov=full
        ).pdf(gap)
        gain = prior @ mixing @ np.linalg.inv(full)
        mean = mean + gain @ gap
        total, first = total + p, first + p * mean
        second += p * (prior - gain @ mixing.T @ prior + np.outer(mean, mean))
    return total, first / total, second / total - np.outer(first, first) / total**2


@both
def test_inference_equals_enumeration(cls):
    X, _ = mixed(gaps=0.1)
    model = cls(max_iter=10, random_state=0).fit(X)
    totals, means, covariances = zip(*(enumerate_states(model, x) for x in X[:20]))
    assert_allclose(model.score_samples(X[:20]), np.log(totals))
    assert_allclose(model.transform(X[:20]), means)
    assert_allclose(model.posterior(X[:20])[1], covariances, atol=1e-9)


@pytest.mark.like_cases
@both
@pytest.mark.parametrize(("gaps", "floor"), [(0, 0), (0.15, 0), (0, 0.3)])
def test_em_never_falls(cls, gaps, floor):
    X, _ = mixed(gaps=gaps)
    model = cls(max_iter=40, tol=0, variance_floor=floor, random_state=0).fit(X)
    assert np.diff([*model.history_, model.score_samples(X).sum()]).min() > -1e-9


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("size", "noise"), [(6, 0.4), (2, 0.02)])
def test_sources_are_recovered(seed, size, noise):
    X, sources = mixed(1000, size, noise)
    model = IndependentFactorAnalysis(random_state=seed).fit(X)
    assert match(model.transform(X), sources) > 0.95


def test_middle_level_absorbs_shared_gaussian_noise():
    rng = np.random.default_rng(0)
    sources = rng.choice([-1.0, 1.0], (2000, 2))
    hidden = np.pad(sources, ((0, 0), (0, 2))) + rng.normal(
        0, [0.3, 0.3, 2, 2], (2000, 4)
    )
    X = hidden @ rng.normal(size=(4, 10)) + rng.normal(0, 0.3, (2000, 10))
    model = MultilevelFactorAnalysis(2, 4, 2, random_state=0).fit(X[:1000])
    assert match(model.transform(X[1000:]), sources[1000:]) > 0.97
    assert (X - model.mean_ - model.transform_hidden(X) @ model.components_).std() < 0.3
    assert model.score(X[1000:]) > FactorAnalysis(4).fit(X[:1000]).score(X[1000:]) + 0.3


def test_one_gaussian_a_source_is_factor_analysis():
    X, _ = mixed()
    expected = FactorAnalysis(2, tol=1e-10).fit(X).aic(X)
    for model in (IndependentFactorAnalysis(2), MultilevelFactorAnalysis(1, 2)):
        model.set_params(n_mix=1, tol=1e-9, random_state=0)
        assert_allclose(model.fit(X).aic(X), expected, atol=0.01)


@both
def test_too_many_joint_states_are_refused(cls):
    with pytest.raises(ValueError, match=r"3 \*\* 30 joint states"):
        cls(30).fit(mixed(size=30)[0])
