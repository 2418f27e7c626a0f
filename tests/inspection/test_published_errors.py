"""Standard errors and intervals, against those of R, Stata and statsmodels."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import jarque_bera

from skgm.emissions import Categorical, Gamma, Poisson, VonMises, ZeroInflated
from skgm.inspection import pseudo_residuals, summarize
from skgm.sequence import HMM, GaussianHMM
from skgm.transitions import ContinuousTime, InputDriven
from tests.sequence.test_structural import LEVEL, structural

ENDS = ["lower", "upper"]


@pytest.fixture(scope="module")
def load(shared_data):
    folder = shared_data / "statistics"
    published = json.loads((folder / "reference.json").read_text())
    return lambda name: (pd.read_csv(folder / published[name]["data"]), published[name])


def by(table, key):
    return [rows for _, rows in table.groupby(key)]


def table_of(model, X, **options):
    return summarize(model.fit(X), X, **options).to_frame()


def assert_near(table, right, columns="standard_error", rtol=0.01):
    assert_allclose(table.loc[list(right), columns], list(right.values()), rtol)


def test_fetal_lamb(load):
    data, right = load("fetal_lamb")
    model = HMM(2, Poisson(), start="stationary", random_state=0)
    errors = {
        "lambdas[0, 0]": right["lambdas"][0][1],
        "lambdas[1, 0]": right["lambdas"][1][1],
        "transmat[0, 1]": right["gamma12"][1],
        "transmat[1, 0]": right["gamma21"][1],
        "stationary_distribution[0]": right["delta1"][1],
    }
    assert_near(table_of(model, [data["count"]]), errors)


def test_fedfunds(load):
    data, right = load("fedfunds")
    model = GaussianHMM(2, covariance_type="tied", start="stationary", random_state=0)
    errors = {"transmat[0, 0]": right["p00"][1], "transmat[1, 0]": right["p10"][1]}
    errors |= {f"means[{k}, 0]": right["means"][k][1] for k in range(2)}
    assert_near(table_of(model, [data.fedfunds]), errors)


def test_sp500(load):
    data, right = load("sp500")
    # The calm state has the higher mean, and so comes second.
    names = "transmat[1, 1]", "transmat[0, 1]", "means[1, 0]", "means[0, 0]"
    names += "covariances[1, 0]", "covariances[0, 0]"
    model = GaussianHMM(2, start="stationary", random_state=0)
    assert_near(table_of(model, [data.dat]), dict(zip(names, right["se"].values())))


def test_nile(load):
    data, right = load("nile")
    model, X = structural(LEVEL, False), [data.volume]
    names = "observation_covariance[0, 0]", "transition_covariance[0, 0]"
    errors = dict(zip(names, right["se_numerical_hessian"].values()))
    assert_near(table_of(model, X), errors)
    residuals = pseudo_residuals(model, X)[0][:, 0]
    assert np.isnan(residuals[0])
    assert_allclose(jarque_bera(residuals[1:])[0], right["jarque_bera"][0], atol=2e-3)


def test_drivers_with_regressors(load):
    data, right = load("drivers_reg")
    X = [np.log(data[["drivers", "PetrolPrice"]]).assign(law=data["law"])]
    model = structural(LEVEL, input_columns=[1, 2])
    table = table_of(model, X)
    names = "observation_inputs[0, 0]", "observation_inputs[0, 1]"
    assert_near(table, dict(zip(names, right["se_numerical_hessian"].values())))
    assert table.note["transition_covariance[1, 1]"] == "boundary"
    assert "law" in table.column[names[1]]
    residuals = pseudo_residuals(model, X)[0][:, 0]
    assert np.isnan(residuals).sum() == 12
    assert_allclose(jarque_bera(residuals[12:])[0], right["jarque_bera"][0], atol=0.03)


def multi_state(right, **settings):
    moves = {(int(i) - 1, int(j) - 1): v for (i, j), v in right["q_est_lo_hi"].items()}
    allowed = np.eye(4, dtype=bool)
    allowed[tuple(zip(*moves))] = True
    model = HMM(
        4,
        {"state": Categorical([1, 2, 3, 4])},
        topology=allowed,
        transitions=ContinuousTime("years", exact=[3]),
        **settings,
    )
    return model, {f"intensities{list(k)}": v[1:] for k, v in moves.items()}


@pytest.mark.slow
def test_cav(load):
    data, right = load("cav")
    model, ends = multi_state(
        right, init={"emissionprob": np.eye(4)}, frozen="emissionprob"
    )
    assert_near(table_of(model, by(data, "PTNUM")), ends, ENDS, 0.03)


@pytest.mark.slow
def test_cav_misclassified(load):
    data, right = load("cav_misclassification")
    errors = [[0.9, 0.1, 0, 0], [0.1, 0.8, 0.1, 0], [0, 0.1, 0.9, 0], [0, 0, 0, 1]]
    start = {"emissionprob": errors, "startprob": [1, 0, 0, 0]}
    model, ends = multi_state(right, init=start)
    X = by(data.assign(state=data.state.where(data.firstobs == 0)), "PTNUM")
    assert_near(table_of(model, X), ends, ENDS, 0.03)


def test_elk(load):
    data, right = load("elk")
    water = data.dist_water
    X = by(data.assign(dist_water=(water - water.mean()) / water.std()), "ID")
    model = HMM(
        2,
        {"step": ZeroInflated(Gamma()), "angle_vignette": VonMises()},
        transitions=InputDriven(["dist_water"]),
        random_state=0,
    )
    table, right = table_of(model, X), right["ci95"]
    means = {f"step_means[{k}, 0]": right["step_mean"][k] for k in range(2)}
    assert_near(table, means, ENDS, 0.03)
    for name, move in ("[0, 1, 0]", "1->2"), ("[1, 0, 0]", "2->1"):
        # One end is near 0, so each is judged by the interval's width.
        ends = right["beta"][move][1]
        found = table.loc[f"transition_coefs{name}", ENDS].astype(float)
        assert_allclose(found, ends, atol=0.015 * np.ptp(ends))
    assert table.note["step_zero_mass[1, 0]"] == "boundary"
