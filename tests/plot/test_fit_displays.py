"""The displays that go with a summary draw the right numbers."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

from skgm.emissions import Gamma, Gaussian, VonMises
from skgm.mixture import GaussianMixture
from skgm.plot import (
    CovariateDisplay,
    DensityDisplay,
    ForecastDisplay,
    ResidualDisplay,
    StateDisplay,
)
from skgm.sequence import HMM, AutoregressiveHMM, CategoricalHMM, PoissonHMM
from skgm.transitions import InputDriven

rng = np.random.default_rng(0)
BUSY = np.arange(300) // 6 % 2
TRACK = pd.DataFrame(
    {
        "heat": rng.normal(size=300),
        "$step$": rng.gamma(9, 1 + 3 * BUSY),
        "turn": rng.vonmises(3, 2, 300) % (2 * np.pi),
    },
    pd.date_range("2020-01-01", periods=300),
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    parts = {"$step$": Gamma(), "turn": VonMises()}
    return HMM(2, parts, transitions=InputDriven("heat"), random_state=0).fit([TRACK])


def band(collection, x):
    points = collection.get_paths()[0].vertices
    heights = points[np.isclose(points[:, 0], x), 1]
    return [heights.min(), heights.max()]


def test_residuals_are_correlated_only_within_sequences():
    shown = ResidualDisplay([[1, 1], [-1, np.nan, -1]], n_lags=3).plot()
    assert_allclose(shown.autocorrelation_, [0.25, 0.25, 0], atol=1e-12)
    assert_allclose(shown.ax_[1].lines[0].get_ydata(), [-1, -1, 1, 1])


def test_residuals_of_a_named_column():
    plain = HMM(1, Gaussian()).fit([TRACK])
    shown = ResidualDisplay.from_estimator(plain, [TRACK], column="turn")
    assert_allclose(shown.ax_[0].lines[0].get_ydata(), stats.zscore(TRACK.turn), 1e-6)
    with pytest.raises(ValueError, match="column must be one of"):
        ResidualDisplay.from_estimator(plain, [TRACK], column="speed")


def test_densities_are_weighed_by_their_states(model):
    shares = model.predict_proba([TRACK])[0].mean(axis=0)
    shown = DensityDisplay.from_estimator(model, [TRACK])
    x, y = shown.lines_[1].get_data()
    mean, std = model.emission_["$step$"].means_[1], model.emission_["$step$"].stds_[1]
    right = stats.gamma.pdf(x, (mean / std) ** 2, scale=std**2 / mean)
    assert_allclose(y, shares[1] * right, atol=1e-5)
    assert not shown.ax_.xaxis.label.get_parse_math()
    x, y = DensityDisplay.from_estimator(model, [TRACK], column=2).lines_[0].get_data()
    right = stats.vonmises.pdf(x, model.turn_concentrations_[0], model.turn_means_[0])
    assert_allclose(y, shares[0] * right, atol=1e-4)


def test_densities_of_counts_tokens_and_mixtures():
    X = [np.array([0, 1, 4, 3])]
    x, y = DensityDisplay.from_estimator(PoissonHMM(1).fit(X), X).lines_[0].get_data()
    assert_allclose([x, y], [np.arange(5), stats.poisson.pmf(np.arange(5), 2)])
    tokens = CategoricalHMM(1, alphabet=[*"ab"]).fit(["abbb"])
    shown = DensityDisplay.from_estimator(tokens, ["abbb"])
    assert_allclose(shown.lines_[0].get_ydata(), [0.25, 0.75], atol=0.01)
    mixture = GaussianMixture(2, random_state=0).fit(TRACK)
    shown = DensityDisplay.from_estimator(mixture, TRACK, column="heat")
    x, y = shown.lines_[0].get_data()
    own = stats.norm.pdf(
        x, mixture.means_[0, 0], mixture.covariances_[0].flat[0] ** 0.5
    )
    assert_allclose(y, mixture.weights_[0] * own, atol=1e-4)


def test_moves_against_a_covariate(model):
    shown = CovariateDisplay.from_estimator(model, [TRACK], "heat")
    x, y = shown.lines_[1, 0].get_data()
    logits = model.transition_intercepts_[1] + x[:, None] * model.transition_coefs_[1].T
    assert_allclose(y, softmax(logits, axis=1)[:, 0])
    assert x[0] == TRACK.heat.min() and set(shown.lines_) == {(0, 1), (1, 0)}
    edge, middle = (band(shown.bands_[1, 0], x[k]) for k in (0, 30))
    assert edge[0] < y[0] < edge[1] and np.ptp(edge) > np.ptp(middle)


def test_states_can_be_drawn_with_no_single_transition_matrix(model):
    assert list(StateDisplay.from_estimator(model, TRACK).spans_) == [0, 1]


def test_a_forecast_of_counts_has_their_own_quantiles():
    counts = pd.Series([0, 1, 4, 3], TRACK.index[:4], name="calls")
    shown = ForecastDisplay.from_estimator(PoissonHMM(1).fit([counts]), counts, 3)
    assert shown.ax_.get_ylabel() == "calls"
    days = date2num(TRACK.index[4:7])
    assert_allclose(shown.lines_[1].get_data(), [days, [2, 2, 2]], 1e-9)
    assert_allclose(band(shown.band_, days[0]), stats.poisson.interval(0.95, 2))


def test_a_forecast_of_an_autoregression():
    series = TRACK.heat.to_numpy().cumsum()
    fitted = AutoregressiveHMM(1).fit([series])
    shown = ForecastDisplay.from_estimator(fitted, series, 2, level=0.5)
    mean = fitted.intercepts_.item() + fitted.coefs_.item() * series[-1]
    right = stats.norm.interval(0.5, mean, fitted.covariances_.item() ** 0.5)
    assert_allclose(band(shown.band_, 300), right)
