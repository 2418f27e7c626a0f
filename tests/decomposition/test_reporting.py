"""Factor analysis as psychologists report it."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import chi2

from skgm.decomposition import FactorAnalysis, ProbabilisticPCA, parallel_analysis

PATTERN = np.kron(np.eye(2), [0.8, 0.7, 0.6, 0.5])


def answers(n=400, correlation=0.0, gaps=0.0, seed=0):
    rng = np.random.default_rng(seed)
    factors = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], n)
    X = factors @ PATTERN + rng.normal(0, np.sqrt(1 - PATTERN.sum(0) ** 2), (n, 8))
    return np.where(rng.random(X.shape) < gaps, np.nan, X * np.arange(1, 9) + 5)


def test_big_five_as_factanal_reports_it(shared_data):
    folder = shared_data / "statistics"
    expected = json.loads((folder / "reference.json").read_text("utf-8"))["bfi"]
    X = pd.read_csv(folder / "bfi.csv").dropna()
    model = FactorAnalysis(5, rotation="varimax", kaiser=True).fit(X)
    test = model.chi2_test(X)
    assert test.statistic == pytest.approx(expected["chi2"], abs=0.01)
    assert test.df == expected["df"]
    assert test.pvalue == pytest.approx(chi2.sf(test.statistic, 185), abs=0)
    # R ends the rotation a little short of its optimum.
    assert_allclose(model.ss_loadings_, expected["ss_loadings"], atol=5e-3)
    assert_allclose(model.uniquenesses_, expected["uniquenesses"], atol=5e-4)
    assert_allclose(model.communalities_ + expected["uniquenesses"], 1, atol=5e-4)
    loadings = pd.DataFrame(model.standardized_loadings_, columns=X.columns)
    for item, printed in expected["some_loadings"].items():
        for found, value in zip(loadings[item], printed):
            # R leaves out loadings under 0.1.
            assert found == pytest.approx(value or 0, abs=5e-3 if value else 0.1)


@pytest.mark.parametrize("kaiser", [False, True])
def test_oblimin_recovers_correlated_factors(kaiser):
    X = answers(20_000, correlation=0.5)
    model = FactorAnalysis(2, rotation="oblimin", kaiser=kaiser).fit(X)
    loadings = model.standardized_loadings_
    assert_allclose(loadings[np.argsort(-loadings[:, 0])], PATTERN, atol=0.03)
    assert model.factor_correlation_[0, 1] == pytest.approx(0.5, abs=0.03)
    assert model.ss_loadings_.sum() == pytest.approx(model.communalities_.sum())
    assert model.score(X) == pytest.approx(FactorAnalysis(2).fit(X).score(X))


@pytest.mark.parametrize("kaiser", [False, True])
def test_oblimin_is_the_best_of_all_pairs_of_axes(kaiser):
    X = answers(60, correlation=0.4)
    plain = ProbabilisticPCA(2).fit(X).loadings_
    found = ProbabilisticPCA(2, rotation="oblimin", kaiser=kaiser).fit(X).loadings_
    weights = np.linalg.norm(plain, axis=0) ** -4.0 if kaiser else np.ones(8)

    def loss(angles):
        turned = np.linalg.solve([np.cos(angles), np.sin(angles)], plain)
        return weights @ turned.prod(axis=0) ** 2

    starts = [[angle, angle + 1.5] for angle in (0, 0.5, 1)]
    best = min(minimize(loss, start).fun for start in starts)
    assert weights @ found.prod(axis=0) ** 2 == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("gaps", [0, 0.15])
def test_chi2_follows_its_distribution_only_with_enough_factors(gaps):
    tables = [answers(gaps=gaps, seed=seed) for seed in range(12)]
    tests = [FactorAnalysis(2).fit(X).chi2_test(X) for X in tables]
    assert {test.df for test in tests} == {13}
    # The mean of 12 has a deviation of 1.5.
    assert np.mean([test.statistic for test in tests]) == pytest.approx(13, abs=3.5)
    assert FactorAnalysis(1).fit(tables[0]).chi2_test(tables[0]).pvalue < 1e-10


def test_chi2_counts_weights_as_copies_and_empty_rows_not_at_all():
    X, weights = answers(90), np.arange(90) % 3
    model = FactorAnalysis(2).fit(X, sample_weight=weights)
    copies = np.vstack([X.repeat(weights, axis=0), np.full((30, 8), np.nan)])
    expected = model.chi2_test(X, weights).statistic
    assert model.chi2_test(copies).statistic == pytest.approx(expected, rel=1e-5)


@pytest.mark.filterwarnings("ignore:Heywood")
@pytest.mark.parametrize(
    ("X", "match"),
    [
        (answers()[:, :4], "degrees of freedom"),
        (answers(8), "full rank"),
        (answers()[:, [0, *range(8)]], "full rank"),
    ],
)
def test_chi2_refuses_what_it_cannot_test(X, match):
    with pytest.raises(ValueError, match=match):
        FactorAnalysis(2).fit(X).chi2_test(X)


@pytest.mark.parametrize("method", ["components", "factors"])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_parallel_analysis_counts_the_factors(method, gaps):
    X = answers(gaps=gaps)
    noise = np.where(np.isnan(X), X, np.random.default_rng(1).normal(size=X.shape))
    for table, count in (X, 2), (noise, 0):
        found = parallel_analysis(table, method=method, n_draws=40, random_state=0)
        assert found.n_factors == count


@pytest.mark.parametrize(("n", "gaps"), [(50, 0), (50, 0.2), (6, 0)])
def test_parallel_analysis_has_the_eigenvalues_of_pandas_correlations(n, gaps):
    table = pd.DataFrame(answers(n, gaps=gaps))
    found = parallel_analysis(table.assign(constant=1).to_numpy(), n_draws=1)
    expected = np.linalg.eigvalsh(table.corr())[::-1]
    assert_allclose(found.eigenvalues, expected, atol=1e-10)
