"""Tables of criteria, and the bootstrap test."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.preprocessing import StandardScaler

from skgm.emissions import Gaussian, Poisson, Regression
from skgm.inspection import compare_models, likelihood_ratio_test
from skgm.mixture import GaussianMixture
from skgm.sequence import HMM, GaussianHMM, PoissonHMM

COUNTS = [np.random.default_rng(0).poisson(np.repeat([1, 9] * 3, 15))]


def test_a_table_of_sizes():
    model = PoissonHMM(random_state=0)
    found = compare_models({"<i>": model}, COUNTS, {"n_states": [1, 2, 3]}, n_jobs=2)
    table, total = found.to_frame(), stats.poisson.logpmf(COUNTS, np.mean(COUNTS)).sum()
    assert list(table.n_parameters) == [1, 5, 11] and found.best.n_states == 2
    assert_allclose(table.bic["<i>, n_states=1"], np.log(90) - 2 * total)
    assert "lowest BIC: <i>, n_states=2" in repr(found)
    assert "<i>" not in found._repr_html_() and not hasattr(model, "history_")


@pytest.mark.slow
def test_a_second_state_is_found_only_where_there_is_one():
    pair, options = (PoissonHMM(1), PoissonHMM(2, tol=1e-3)), {"random_state": 0}
    assert likelihood_ratio_test(*pair, COUNTS, n_draws=9, **options).pvalue == 0.1
    plain = [np.tile([3, 4, 2, 3, 5, 3, 2, 4], 8)]
    assert likelihood_ratio_test(*pair, plain, n_draws=9, **options).pvalue > 0.3


@pytest.mark.slow
def test_a_regular_hypothesis_gets_the_chi_squared_distribution():
    X = [pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=[*"xy"])]
    null, larger = HMM(1, {"y": Gaussian()}), HMM(1, {"y": Regression(["x"])})
    found = likelihood_ratio_test(null, larger, X, n_draws=80, random_state=0)
    assert_allclose(found.statistic, -100 * np.log(1 - X[0].corr().x.y ** 2), 1e-5)
    assert stats.kstest(found.null_distribution, stats.chi2(1).cdf).pvalue > 0.05


def test_mixtures_can_be_tested():
    rows = np.random.default_rng(0).normal(np.repeat([0, 8], 30))[:, None]
    pair = GaussianMixture(1), GaussianMixture(2, tol=1e-2)
    assert likelihood_ratio_test(*pair, rows, n_draws=4, random_state=0).pvalue == 0.2


def test_bad_models():
    with pytest.raises(TypeError, match="aic and bic"):
        compare_models(StandardScaler(), COUNTS)
    X = [np.column_stack(COUNTS * 2)]
    with pytest.raises(ValueError, match="same columns"):
        likelihood_ratio_test(HMM(1, {0: Poisson()}), GaussianHMM(1), X)
