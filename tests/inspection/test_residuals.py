"""Pseudo-residuals are standard normal under the true model, and not under another."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

from skgm.decomposition import FactorAnalysis
from skgm.emissions import (
    Bernoulli,
    Categorical,
    Gamma,
    Gaussian,
    NegativeBinomial,
    Poisson,
    Regression,
    StudentT,
    VonMises,
    ZeroInflated,
)
from skgm.inspection import pseudo_residuals
from skgm.mixture import GaussianMixture
from skgm.sequence import (
    HMM,
    GaussianHMM,
    LinearDynamicalSystem,
    PoissonHMM,
    SegmentModel,
    SemiContinuousHMM,
)
from skgm.transitions import ContinuousTime, InputDriven, SemiMarkov

CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.9, 0.1], [0.2, 0.8]]}
TRUTH = GaussianHMM.from_params(**CHAIN, means=[[0], [3]], covariances=[[1], [4]])


def mixed_columns(n=240):
    """A number, a positive one, an angle, a count, a bit, a covariate and a time."""
    rng, busy = np.random.default_rng(0), np.arange(n) // 12 % 2
    return np.column_stack(
        [
            rng.standard_t(4, n) + 5 * busy,
            rng.gamma(2, 1 + 4 * busy),
            rng.vonmises(3 * busy, 2),
            rng.negative_binomial(2, 0.6 - 0.4 * busy),
            rng.random(n) < 0.2 + 0.6 * busy,
            rng.normal(busy),
            rng.exponential(size=n).cumsum(),
        ]
    )


@pytest.mark.parametrize(
    "model",
    [
        HMM(2, {0: StudentT(), 1: Gamma(), 2: VonMises(), 4: Bernoulli()}),
        HMM(2, {0: Gaussian(n_mix=2), 3: NegativeBinomial()}),
        HMM(2, {3: ZeroInflated(Gamma()), 4: Categorical()}),
        HMM(2, {3: ZeroInflated(Poisson())}, transitions=InputDriven(5)),
        HMM(2, {0: Regression([5], 2), 4: Categorical(inputs=[5])}),
        HMM(2, {3: Poisson()}, transitions=ContinuousTime(6)),
        HMM(2, {0: Gaussian()}, transitions=SemiMarkov("poisson")),
    ],
    ids=repr,
)
def test_a_model_s_own_draws_give_white_normal_residuals(model):
    model = clone(model).set_params(tol=1e-2, random_state=0).fit([mixed_columns()])
    given = {"inputs": [mixed_columns(2000)]} if hasattr(model, "input_mean_") else {}
    X = model.sample(1, 2000, random_state=1, **given)[0]
    found = pseudo_residuals(model, X, random_state=2)[0]
    assert found.shape == (2000, len(model.emission))
    for column in found.T:
        assert stats.kstest(column, "norm").pvalue > 0.005
        assert abs(np.corrcoef(column[1:], column[:-1])[0, 1]) < 0.07


def test_against_a_plain_forward_pass_with_a_gap():
    x, ahead, right = np.array([0.3, 4.0, np.nan, -1.0, 2.0]), np.full(2, 0.5), []
    for value in x:
        right.append(stats.norm.ppf(ahead @ stats.norm.cdf(value, [0, 3], [1, 2])))
        ahead = ahead * np.nan_to_num(stats.norm.pdf(value, [0, 3], [1, 2]), nan=1)
        ahead = ahead / ahead.sum() @ CHAIN["transmat"]
    assert_allclose(pseudo_residuals(TRUTH, [x])[0][:, 0], right)


def test_an_outlier_leaves_the_others_finite():
    found = pseudo_residuals(TRUTH, [np.array([0, 1e4, 3, -1e4, 3])])[0][:, 0]
    assert_allclose(found[[1, 3]], [8.2, -8.2], atol=0.02)
    assert_allclose(found[2], stats.norm.ppf(0.2 * stats.norm.cdf(3) + 0.4))


def test_a_wrong_model_fails_the_test_that_the_right_one_passes():
    X = TRUTH.sample(1, 1000, random_state=0)[0]
    assert stats.shapiro(pseudo_residuals(TRUTH, X)[0]).pvalue > 0.05
    assert stats.shapiro(pseudo_residuals(GaussianHMM(1).fit(X), X)[0]).pvalue < 1e-6
    truth = PoissonHMM.from_params(**CHAIN, lambdas=[[0.5], [6]])
    X = truth.sample(1, 1000, random_state=0)[0]
    right, wrong = (
        pseudo_residuals(model, X, random_state=0)[0]
        for model in (truth, PoissonHMM(1).fit(X))
    )
    assert stats.shapiro(right).pvalue > 0.05 > 1e-6 > stats.shapiro(wrong).pvalue


@pytest.mark.parametrize(
    "model",
    [
        GaussianMixture(2, covariance_type="full"),
        GaussianHMM(2, covariance_type="tied"),
        SemiContinuousHMM(2, 3),
        LinearDynamicalSystem(2),
    ],
    ids=repr,
)
def test_several_columns(model):
    is_table, frames = isinstance(model, GaussianMixture), mixed_columns()[:, :2]
    model = clone(model).set_params(tol=1e-2, random_state=0)
    model.fit(frames if is_table else [frames])
    X = model.sample(*([2000] if is_table else [2, 1000]), random_state=1)[0]
    for column in np.vstack(pseudo_residuals(model, X)).T:
        assert stats.kstest(column, "norm").pvalue > 0.005


def test_padding_and_pandas():
    dates = pd.date_range("2020-01-01", periods=243)
    table = pd.DataFrame(mixed_columns()[:, [5, 0]], dates[:240], ["heat", "level"])
    model = HMM(2, transitions=InputDriven("heat"), tol=1e-2, random_state=0)
    plain = pseudo_residuals(model.fit([table]), [table])[0]
    model.set_output(transform="pandas")
    found = pseudo_residuals(model, [table.reindex(dates)])[0]
    assert found.index.equals(dates) and list(found.columns) == ["level"]
    assert_allclose(found, np.r_[plain, np.full((3, 1), np.nan)])


def test_models_with_no_forecast_distribution_are_refused():
    frames = mixed_columns(60)
    for model, X in (
        (SegmentModel(2, segment="trend"), [frames]),
        (FactorAnalysis(1), frames),
    ):
        with pytest.raises(TypeError, match="has no pseudo-residuals"):
            pseudo_residuals(model.set_params(tol=1).fit(X), X)
    lives = [np.array([[0, 0], [years, 1]]) for years in (1.0, 2.0)]
    model = HMM(2, Categorical(), transitions=ContinuousTime(0, exact=[1])).fit(lives)
    with pytest.raises(ValueError, match="exact states"):
        pseudo_residuals(model, lives)
