"""Factor analysis and probabilistic PCA."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn import decomposition as peer
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from skgm.decomposition import (
    FactorAnalysis,
    IndependentFactorAnalysis,
    MultilevelFactorAnalysis,
    ProbabilisticPCA,
)

both = pytest.mark.parametrize("cls", [FactorAnalysis, ProbabilisticPCA])
ALL = [
    FactorAnalysis,
    ProbabilisticPCA,
    IndependentFactorAnalysis,
    MultilevelFactorAnalysis,
]


def table(n=200, size=7, gaps=0.0):
    rng = np.random.default_rng(0)
    angles = 0.8 * np.arange(size)
    X = rng.laplace(size=(n, 2)) @ [1.5 * np.cos(angles), np.sin(angles) + 0.3]
    X += rng.normal(3, rng.uniform(0.7, 1.3, size), X.shape)
    return np.where(rng.random(X.shape) < gaps, np.nan, X)


def marginal_scores(X, mean, covariance):
    return np.array(
        [
            multivariate_normal(mean[o], covariance[np.ix_(o, o)]).logpdf(x[o])
            for x, o in zip(X, ~np.isnan(X))
        ]
    )


def test_holzinger_swineford(shared_data):
    X = pd.read_csv(shared_data / "classics" / "holzinger_swineford_1939.csv")
    X = X[[f"x{i}" for i in range(1, 10)]]
    model = FactorAnalysis(3).fit((X - X.mean()) / X.std(ddof=0))
    published = [0.513, 0.749, 0.543, 0.279, 0.243, 0.305, 0.502, 0.469, 0.543]
    assert_allclose(model.noise_variance_, published, atol=0.002)
    assert not model.heywood_.any()


def test_isolet(shared_data):
    data = np.load(shared_data / "isolet.npz")
    X = data["X"][~data["is_test"]]
    assert FactorAnalysis(30).fit(X).score(X) >= 102.27


@pytest.mark.parametrize("shape", [(200, 7), (20, 120), (120, 200), (300, 110)])
def test_factor_analysis_equals_scikit_learn(shape):
    X = table(*shape)
    ours = FactorAnalysis(2, tol=1e-10).fit(X)
    theirs = peer.FactorAnalysis(2, svd_method="lapack", tol=1e-9).fit(X)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-3)
    assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=1e-3)
    assert_allclose(ours.history_[-1], theirs.loglike_[-1])


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(
    ("X", "rank"),
    [(table(), 2), (table(), None), (table(), 0.9), (load_breast_cancer().data, 10)],
)
def test_ppca_equals_pca(X, rank, whiten):
    ours = ProbabilisticPCA(rank, whiten=whiten).fit(X)
    theirs = peer.PCA(rank, whiten=whiten, svd_solver="full").fit(X)
    plain = peer.PCA(rank, svd_solver="full").fit(X)
    assert_allclose(ours.score_samples(X), plain.score_samples(X), 1e-6, 1e-5)
    for name in vars(theirs):
        if name.endswith("_"):
            assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-9)
    scores = theirs.transform(X)
    assert_allclose(ours.transform(X), scores, atol=1e-7)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))


@pytest.mark.like_cases
@both
@pytest.mark.parametrize("rotation", [None, "varimax", "promax"])
def test_inference_equals_gaussian_conditioning(cls, rotation):
    X = table(80, gaps=0.15)
    model = cls(2, rotation=rotation).fit(X)
    loadings = getattr(model, "loadings_", model.components_)
    prior = model.factor_correlation_
    full = loadings.T @ prior @ loadings + np.eye(7) * model.noise_variance_
    assert_allclose(prior.diagonal(), 1)
    assert_allclose(full, cls(2).fit(X).get_covariance())
    assert_allclose(model.score_samples(X), marginal_scores(X, model.mean_, full))
    for x, filled, mean, spread in zip(X, model.impute(X), *model.posterior(X)):
        o = ~np.isnan(x)
        inverse, cross = np.linalg.inv(full[np.ix_(o, o)]), prior @ loadings[:, o]
        pull = inverse @ (x - model.mean_)[o]
        assert_allclose(filled, model.mean_ + full[:, o] @ pull)
        assert_allclose(mean, cross @ pull)
        assert_allclose(spread, prior - cross @ inverse @ cross.T, atol=1e-12)


@pytest.mark.parametrize("model", [FactorAnalysis(2), ProbabilisticPCA(2, ddof=0)])
def test_em_reaches_a_maximum(model):
    X = table(gaps=0.2)
    model.set_params(tol=1e-12).fit(X)
    assert np.diff(model.history_).min() > -1e-9
    best, rng = model.score(X), np.random.default_rng(0)
    assert_allclose(best * len(X), model.history_[-1])
    for name in ("mean_", "components_", "noise_variance_"):
        value = getattr(model, name)
        step = 1e-4 * rng.normal(size=np.shape(value))
        for sign in (1, -1, 0):
            setattr(model, name, value + sign * step)
            assert model.score(X) <= best


@pytest.mark.like_cases
@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize(
    "model",
    [
        FactorAnalysis(2, rotation="promax"),
        IndependentFactorAnalysis(tol=1e-4, random_state=0),
        MultilevelFactorAnalysis(2, 3, random_state=0),
    ],
)
def test_units_and_order_change_only_the_jacobian(model, gaps):
    X, scales = table(gaps=gaps), np.logspace(-8, 8, 7)
    moved = (X + 1e3) * scales
    first, second = clone(model).fit(X), clone(model).fit(moved[::-1])
    assert_allclose(second.transform(moved), first.transform(X), atol=1e-5)
    jacobians = ~np.isnan(X) @ np.log(scales)
    assert_allclose(
        second.score_samples(moved) + jacobians, first.score_samples(X), 1e-6
    )


@pytest.mark.parametrize("rotation", ["varimax", "quartimax"])
def test_orthogonal_rotations_equal_scikit_learn(rotation):
    X = table() / table().std(axis=0)
    theirs = peer.FactorAnalysis(2, rotation=rotation, svd_method="lapack", tol=1e-9)
    ours = FactorAnalysis(2, rotation=rotation)
    assert_allclose(
        *(np.sort(abs(m.fit(X).components_), 0) for m in (ours, theirs)), atol=5e-3
    )


@both
def test_promax_finds_correlated_factors(cls):
    rng = np.random.default_rng(0)
    factors = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 3000)
    X = factors.repeat(4, axis=1) + rng.normal(0, 0.5, (3000, 8))
    model = cls(2, rotation="promax").fit(X)
    assert_allclose(model.factor_correlation_[0, 1], 0.5, atol=0.06)
    assert (X - model.inverse_transform(model.transform(X))).std() < 0.5


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_heywood_case_is_reported(gaps):
    # One factor would need a squared loading of 0.8 * 0.8 / 0.5 on the first feature.
    correlations = [[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]]
    X = np.random.default_rng(0).multivariate_normal(np.zeros(3), correlations, 500)
    X[np.isnan(table(500, 3, gaps))] = np.nan
    with pytest.warns(UserWarning, match="Heywood.*'a'"):
        model = FactorAnalysis(1).fit(pd.DataFrame(X, columns=list("abc")))
    assert_array_equal(model.heywood_, [True, False, False])


@both
@pytest.mark.parametrize("gaps", [0, 0.05])
def test_wide_data_need_no_square_matrix(cls, gaps):
    X = table(20, 2000, gaps)
    cls(2).fit(X[:, :10])
    tracemalloc.start()
    cls(2, tol=1e-2).fit(X).score(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000**2 * 8 / 4


@pytest.mark.parametrize(("cls", "count"), [*zip(ALL, [27, 21, 40, 55])])
def test_criteria(cls, count):
    X = table()
    model = cls(2, random_state=0).fit(X)
    assert_allclose(model.bic(X) - model.aic(X), count * (np.log(200) - 2))


@pytest.mark.parametrize("cls", ALL)
def test_samples_have_the_moments_of_the_data(cls):
    model = cls(2, random_state=0).fit(table())
    X, factors = model.sample(50_000)
    assert_allclose(X.mean(axis=0), table().mean(axis=0), atol=0.06)
    assert_allclose(np.cov(X.T), model.get_covariance(), 0.05, 0.1)
    assert_allclose(np.cov(factors.T), np.eye(2), atol=0.05)


@both
def test_no_factors_give_independent_features(cls):
    covariance = cls(0).fit(table()).get_covariance()
    assert_array_equal(covariance, np.diag(covariance.diagonal()))
    assert_allclose(covariance.trace(), table().var(axis=0).sum(), 0.01)


@pytest.mark.like_cases
@pytest.mark.parametrize("cls", ALL)
@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.filterwarnings("ignore:Heywood")
@pytest.mark.parametrize(
    ("where", "value"),
    [
        (np.s_[:, 1], 7.0),
        (np.s_[:, 1], np.nan),
        (np.s_[3], np.nan),
        (np.s_[:, :2], table(40)[:, :1]),
        (np.s_[:], table(40)[:, :1]),
        (np.s_[-1], 1e12),
        (np.s_[:], 3.0),
    ],
)
def test_degenerate_data_give_a_finite_model(cls, gaps, where, value):
    X = table(40)
    X[where] = value
    X[np.isnan(table(40, gaps=gaps))] = np.nan
    model = cls(2, max_iter=40, random_state=0).fit(X)
    assert np.diff(model.history_).min(initial=0) > -1e-2
    for method in (model.score_samples, model.transform, model.impute):
        assert np.isfinite(method(table(40, gaps=0.1))).all()


def test_constant_column_decides_nothing():
    X, padded = table(), np.column_stack([table(), np.full(200, 0.1)])
    assert_allclose(
        *(FactorAnalysis(2).fit_transform(x) for x in (X, padded)), atol=1e-7
    )


@pytest.mark.parametrize("cls", ALL)
def test_status_is_true(cls):
    with pytest.warns(ConvergenceWarning):
        assert not cls(2, max_iter=2, tol=1e-12).fit(table(gaps=0.1)).converged_
    model = cls(2, random_state=0, tol=1e-4).set_output(transform="pandas")
    assert model.fit_transform(table()).columns[1] == f"{cls.__name__.lower()}1"
    assert model.converged_


@pytest.mark.parametrize("leading", [[9, 7, 5, 3], [9, 9, 9, 3], [9, 1, 1, 1]])
def test_leading_axes_of_many_features(leading):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 320))
    white = np.linalg.qr(rows - rows.mean(axis=0))[0] * 20
    X = white * np.sqrt(np.r_[leading, np.ones(316)])
    model = ProbabilisticPCA(4, ddof=0).fit(X)
    assert_allclose(model.explained_variance_, leading)
    assert_allclose(model.transform(X).var(axis=0), leading)
