"""Standard analyses, with default settings, against their published results."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skgm.emissions import (
    Bernoulli,
    Categorical,
    Gamma,
    Gaussian,
    NegativeBinomial,
    Poisson,
    VonMises,
    ZeroInflated,
)
from skgm.sequence import HMM, GaussianHMM, PoissonHMM
from skgm.transitions import ContinuousTime, InputDriven


@pytest.fixture(scope="module")
def published(shared_data):
    return json.loads((shared_data / "statistics" / "reference.json").read_text())


@pytest.fixture(scope="module")
def read(shared_data, published):
    return lambda name: pd.read_csv(
        shared_data / "statistics" / published[name]["data"]
    )


def by(table, key):
    return [rows for _, rows in table.groupby(key)]


def log_likelihood(model, X):
    return model.fit(X).score_samples(X).sum()


def test_haggis(read, published):
    X, right = by(read("haggis"), "ID"), published["haggis"]
    model = HMM(2, {"step": Gamma(), "angle": VonMises()}, random_state=0)
    assert log_likelihood(model, X) == pytest.approx(right["loglik"], abs=0.01)
    assert model.aic(X) == pytest.approx(right["aic"], abs=0.02)
    assert_allclose(model.transmat_, right["transmat"], atol=1e-3)
    assert_allclose(model.step_means_.ravel(), right["step_mean"], rtol=1e-3)
    assert_allclose(model.angle_means_.ravel(), right["angle_mean"], atol=2e-3)


def test_haggis_with_covariates(read):
    X = by(read("haggis").eval("square = slope**2"), "ID")
    model = HMM(
        2,
        {"step": Gamma(), "angle": VonMises()},
        transitions=InputDriven(["temp", "slope", "square"]),
        random_state=0,
    )
    assert log_likelihood(model, X) == pytest.approx(-3384.392, abs=0.01)
    assert model.aic(X) == pytest.approx(2 * 3384.392 + 2 * 17, abs=0.02)


def test_elk(read, published):
    table, right = read("elk"), published["elk"]
    water = table.dist_water
    X = by(table.assign(dist_water=(water - water.mean()) / water.std()), "ID")
    model = HMM(
        2,
        {"step": ZeroInflated(Gamma()), "angle_vignette": VonMises()},
        transitions=InputDriven(["dist_water"]),
        random_state=0,
    ).fit(X)
    step, angle = model.emission_.values()
    assert_allclose(step.means_.ravel(), right["step_mean"], rtol=0.03)
    assert_allclose(step.stds_.ravel(), right["step_sd"], rtol=0.03)
    assert_allclose(step.zero_mass_[0], right["zero_mass"][0], rtol=0.03)
    assert_allclose(angle.concentrations_.ravel(), right["concentration"], rtol=0.03)
    logits = np.dstack([model.transition_intercepts_, model.transition_coefs_])
    assert_allclose(logits[0, 1] - logits[0, 0], right["beta"]["1->2"], rtol=0.03)
    assert_allclose(logits[1, 0] - logits[1, 1], right["beta"]["2->1"], rtol=0.03)


def test_speed(read, published):
    # The source drives a move by the covariate of the frame that it leaves.
    table = read("speed_rt")
    X = [table.assign(Pacc=table.Pacc.shift(1, fill_value=0))]
    driven = InputDriven("Pacc")
    for name, emission, transitions, digits in [
        ("speed_rt", {"rt": Gaussian()}, None, 0.01),
        ("speed_rt_pacc", {"rt": Gaussian()}, driven, 0.05),
        ("speed_rt_corr_pacc", {"rt": Gaussian(), "corr": Categorical()}, driven, 0.05),
    ]:
        model = HMM(2, emission, transitions=transitions, random_state=0)
        right = published[name]["loglik"]
        assert log_likelihood(model, X) == pytest.approx(right, abs=digits)


def test_balance(read, published):
    table = read("balance")
    X = [table[row : row + 1] for row in range(len(table))]
    model = HMM(
        3,
        {f"d{item}": Bernoulli() for item in range(1, 5)},
        transitions=InputDriven(start_inputs="age"),
        random_state=0,
    )
    value = log_likelihood(model, X)
    assert value == pytest.approx(published["balance"]["loglik"], abs=0.05)
    assert model.aic(X) == pytest.approx(2 * 16 - 2 * value)


def _moves(intensities):
    allowed = np.eye(4, dtype=bool)
    for move in intensities:
        allowed[int(move[0]) - 1, int(move[1]) - 1] = True
    return allowed


def _estimates(model, intensities):
    found = [model.intensities_[int(i) - 1, int(j) - 1] for i, j in intensities]
    return found, [row[0] for row in intensities.values()]


@pytest.mark.parametrize("inputs", [None, "sex"])
def test_cav(read, published, inputs):
    X, right = by(read("cav"), "PTNUM"), published["cav"]
    model = HMM(
        4,
        {"state": Categorical([1, 2, 3, 4])},
        topology=_moves(right["q_est_lo_hi"]),
        transitions=ContinuousTime("years", inputs, exact=[3]),
        init={"emissionprob": np.eye(4)},
        frozen=["emissionprob"],
    )
    deviance = right["minus2loglik_with_sex" if inputs else "minus2loglik"]
    assert log_likelihood(model, X) == pytest.approx(-deviance / 2, abs=0.01)
    if not inputs:
        assert_allclose(*_estimates(model, right["q_est_lo_hi"]), rtol=0.01)


def test_cav_misclassified(read, published):
    table, right = read("cav"), published["cav_misclassification"]
    # The first state is known to be 1, so its record holds no news.
    X = by(table.assign(state=table.state.where(table.firstobs == 0)), "PTNUM")
    errors = [[0.9, 0.1, 0, 0], [0.1, 0.8, 0.1, 0], [0, 0.1, 0.9, 0], [0, 0, 0, 1]]
    model = HMM(
        4,
        {"state": Categorical([1, 2, 3, 4])},
        topology=_moves(right["q_est_lo_hi"]),
        transitions=ContinuousTime("years", exact=[3]),
        init={"emissionprob": errors, "startprob": [1, 0, 0, 0]},
    )
    assert log_likelihood(model, X) == pytest.approx(-3933.738 / 2, abs=0.01)
    assert_allclose(*_estimates(model, right["q_est_lo_hi"]), rtol=0.02)


@pytest.mark.parametrize(
    ("start", "key"), [("stationary", "stationary"), ("free", "free_start")]
)
def test_earthquakes(read, published, start, key):
    X, right = [read("earthquakes")["count"]], published["earthquakes"][key]
    model = HMM(3, Poisson(), start=start, random_state=0)
    assert log_likelihood(model, X) == pytest.approx(right["loglik"], abs=0.01)
    assert model.bic(X) == pytest.approx(right["bic"], abs=0.02)
    assert_allclose(model.lambdas_.ravel(), right["lambdas"], rtol=2e-3)


def test_earthquakes_as_one_negative_binomial(read, published):
    X, model = [read("earthquakes")["count"]], HMM(1, NegativeBinomial())
    right = published["earthquakes_negbin_1state"]["loglik"]
    assert log_likelihood(model, X) == pytest.approx(right, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "column", "kind"),
    [("fedfunds", "fedfunds", "tied"), ("sp500", "dat", "diag")],
)
def test_switching_means(read, published, name, column, kind):
    X = [read(name)[column]]
    model = GaussianHMM(2, covariance_type=kind, start="stationary", random_state=0)
    assert log_likelihood(model, X) == pytest.approx(
        published[name]["loglik"], abs=0.01
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_start_finds_a_rare_state(read, published, seed):
    X, model = [read("fetal_lamb")["count"]], PoissonHMM(2, random_state=seed)
    assert log_likelihood(model, X) == pytest.approx(-177.48, abs=0.01)
    assert_allclose(model.lambdas_.ravel(), [0.256, 3.11], atol=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_the_start_finds_three_states_of_the_geyser(shared_data, seed):
    X = [pd.read_csv(shared_data / "classics" / "geyser.csv").duration]
    model = GaussianHMM(3, random_state=seed)
    assert log_likelihood(model, X) == pytest.approx(-195.2, abs=0.05)
