"""Data on which a floor, a penalty, a count or a start could mislead."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from skgm.emissions import Regression
from skgm.graphical import DynamicBayesianNetwork
from skgm.mixture import GaussianMixture
from skgm.sequence import (
    HMM,
    AutoregressiveHMM,
    CategoricalHMM,
    GaussianHMM,
    InputOutputHMM,
)
from skgm.transitions import InputDriven


def accuracy(path, truth):
    """Give each found state its commonest true one."""
    return pd.crosstab(path, truth).max(axis=1).sum() / len(truth)


@pytest.mark.parametrize("name", ["autoregressive", "input-output", "parts"])
def test_a_trend_does_not_raise_the_floor_of_a_residual(name):
    regimes = np.arange(3600) // 200 % 2
    noise = np.random.default_rng(0).normal(size=3600) * (0.5 + 1.5 * regimes)
    x = np.cumsum(25 + noise)
    pairs = np.column_stack([x - 25 - noise, x])
    model, X = {
        "autoregressive": (AutoregressiveHMM(2, lags=1), [x]),
        "input-output": (InputOutputHMM(2, outputs=[1]), [pairs]),
        "parts": (HMM(2, Regression(inputs=[0])), [pairs]),
    }[name]
    model.set_params(random_state=0).fit(X)
    assert_allclose(np.sort(model.covariances_.ravel()), [0.25, 4], rtol=0.1)
    assert accuracy(model.decode(X)[1][0], regimes) > 0.985


def test_the_default_penalty_leaves_slopes_at_maximum_likelihood(shared_data):
    table = pd.read_csv(shared_data / "statistics" / "speed.csv")[["Pacc", "rt"]]
    slopes = [
        np.diff(
            InputOutputHMM(2, outputs=["rt"], random_state=0, **settings)
            .fit([table])
            .transition_coefs_,
            axis=1,
        )
        for settings in ({}, {"alpha": 0})
    ]
    assert_allclose(*slopes, rtol=0.01)


def test_slopes_stay_finite_where_an_input_decides_the_state():
    rng = np.random.default_rng(0)
    u = rng.normal(size=300)
    X = [np.column_stack([u, 10 * (u > 0) + rng.normal(size=300)])]
    model = HMM(2, transitions=InputDriven([0]), random_state=0).fit(X)
    assert model.converged_
    assert 3 < np.abs(model.transition_coefs_).max() < 1000


def test_bic_counts_no_frame_that_is_wholly_missing():
    x = np.random.default_rng(0).normal(size=(100, 2))
    x[10:70], x[80, 0] = np.nan, np.nan
    model = GaussianHMM(2, random_state=0).fit([x])
    assert model.bic([x]) == pytest.approx(11 * np.log(40) - 2 * model.score([x]))


@pytest.mark.parametrize("chain", [GaussianHMM(2), DynamicBayesianNetwork()], ids=repr)
def test_single_frames_count_as_their_mixture_does(chain):
    x = (
        np.random.default_rng(0).normal(size=(200, 1))
        + 5 * (np.arange(200) % 2)[:, None]
    )
    chain.set_params(random_state=0).fit(x[:, None])
    mixture = GaussianMixture(2, random_state=0).fit(x)
    assert chain.bic(x[:, None]) == pytest.approx(mixture.bic(x), abs=0.01)


def test_a_state_on_one_value_is_reported():
    rng = np.random.default_rng(0)
    x = np.where(np.arange(300) // 30 % 2, 4.0, rng.normal(size=300))
    with pytest.warns(UserWarning, match=r"floor.*150 frame.*4\.0"):
        GaussianHMM(2, random_state=0).fit([x])


@pytest.mark.filterwarnings("error")
def test_restarts_prefer_states_that_have_not_collapsed(shared_data):
    X = [pd.read_csv(shared_data / "classics" / "geyser.csv").duration]
    model = GaussianHMM(4, n_init=5, random_state=0).fit(X)
    assert model.covariances_.min() > 1e-3


@pytest.mark.like_cases(1)
@pytest.mark.filterwarnings("ignore:.*(floor|never visit)")
@pytest.mark.parametrize("seed", range(2))
def test_a_wild_value_costs_one_state_and_no_more(seed):
    rng, regimes = np.random.default_rng(seed), np.arange(600) // 100 % 2
    poles = [0.9, -0.7] * 3
    x = np.hstack([lfilter([1], [1, -a], rng.normal(size=100)) for a in poles])
    x[250] = -9999
    model = AutoregressiveHMM(3, lags=1, random_state=seed).fit([x])
    assert accuracy(model.predict([x])[0], regimes) > 0.95


@pytest.mark.filterwarnings("ignore:.*floor")
@pytest.mark.parametrize("model", [GaussianHMM(3), GaussianMixture(3)], ids=repr)
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_small_batches_find_what_fit_finds(model, seed):
    source = GaussianHMM.from_params(
        startprob=np.full(3, 1 / 3),
        transmat=0.97 * np.eye(3) + 0.01,
        means=[[0], [5], [10]],
        covariances=np.ones((3, 1)),
    )
    model = type(model)(**model.get_params() | {"random_state": seed})
    for x in source.sample(300, 20, random_state=seed)[0]:
        model.partial_fit(x if isinstance(model, GaussianMixture) else [x])
    assert_allclose(np.sort(model.means_.ravel()), [0, 5, 10], atol=0.25)


def test_tokens_of_a_later_batch_join_the_alphabet():
    model = CategoricalHMM(2, random_state=0).partial_fit(["aabbaabb"])
    for _ in range(30):
        model.partial_fit(["aabbccccaabbcccc"])
    assert model.alphabet_.tolist() == ["a", "b", "c"]
    seen, unseen = model.score_samples(["aabbcccc", "aabbzzzz"])
    assert seen > -7 and unseen < -20
