"""Default settings must find the right model with no restarts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm

from skgm.mixture import GaussianMixture
from skgm.sequence import GMMHMM, GaussianHMM
from tests.reference import LEVELS, agreement, two_levels


@pytest.mark.parametrize("seed", range(20))
def test_left_right_finds_the_levels(seed):
    levels = np.repeat([0.0, 4, 8, 12], 10)[:, None]
    X = levels + np.random.default_rng(seed).normal(size=(10, 40, 1))
    model = GaussianHMM(4, topology="left-right", random_state=seed).fit(X)
    assert_allclose(model.means_[:, 0], [0, 4, 8, 12], atol=0.5)


@pytest.mark.parametrize("n_frames", [2000, 30_000])
def test_regimes_that_differ_only_in_variance(n_frames):
    regimes = np.arange(n_frames) // 100 % 2
    X = [np.random.default_rng(0).normal(0, 0.01 * (1 + regimes))]
    assert agreement(GaussianHMM(random_state=0).fit(X).predict(X)[0], regimes) > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_two_levels_among_noise_columns(seed):
    frames = np.random.default_rng(seed).normal(size=(200, 30))
    frames[:, 3] += 4 * LEVELS
    model = GaussianHMM(random_state=seed).fit([frames])
    assert agreement(model.predict([frames])[0]) > 0.97


def test_an_outlier_does_not_hide_the_levels():
    frames = two_levels(2)
    frames[10] = 50
    model = GaussianHMM(random_state=0).fit([frames])
    assert agreement(model.predict([frames])[0]) > 0.95


@pytest.mark.parametrize(
    ("name", "columns", "n_states"),
    [("geyser", (0, 1), 2), ("geyser", (0, 1), 3), ("hamilton_gnp", 1, 2)],
)
def test_one_start_matches_many(shared_data, name, columns, n_states):
    path = shared_data / "classics" / f"{name}.csv"
    X = [np.loadtxt(path, delimiter=",", skiprows=1, usecols=columns)]
    best = GaussianHMM(n_states, init="random", n_init=12, random_state=0).fit(X)
    assert GaussianHMM(n_states, random_state=0).fit(X).score(X) > best.score(X) - 0.5


@pytest.mark.parametrize("kind", ["diag", "full", "tied"])
@pytest.mark.parametrize(("gap", "n_features"), [(3, 1), (4, 5), (6, 20)])
def test_splitting_finds_the_groups_within_states(kind, gap, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 40, n_features))
    X[..., 0] += gap * rng.integers(2, size=(30, 40))
    X[:, 20:] += 50
    model = GMMHMM(2, 2, topology="left-right", covariance_type=kind).fit(X)
    assert_allclose(np.sort(model.means_[..., 0]), [[0, gap], [50, 50 + gap]], atol=0.4)


def test_unvisited_states_are_reported():
    X = np.random.default_rng(0).normal(size=(10, 3, 1))
    with pytest.warns(UserWarning, match=r"states \[3, 4\]") as caught:
        model = GaussianHMM(5, topology="left-right").fit(X)
    assert caught[0].filename == __file__
    assert model.state_occupancy_.sum() == pytest.approx(30)
    assert np.isfinite(model.score([np.arange(20.0)]))


def test_state_seen_only_in_the_last_frame():
    series = np.append(np.random.default_rng(0).normal(size=49), 100)
    model = GaussianHMM(random_state=0).fit([series])
    assert_allclose(model.transmat_.sum(axis=1), 1)
    assert np.isfinite(model.score([series[::-1]]))


@pytest.mark.parametrize("end", ["any", "last"])
def test_a_mask_is_respected(end):
    mask = np.array([[1, 1, 0], [0, 0, 1], [1, 0, 1]], bool)
    model = GaussianHMM(3, topology=mask, end=end, random_state=0).fit([two_levels(1)])
    assert ((model.transmat_ > 0) == mask).all()
    assert_allclose(model.transmat_.sum(axis=1) + model.endprob_, 1)


def test_a_small_model_reaches_the_optimum_on_large_data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=24_000) + 2.0 * (rng.random(24_000) < 0.3)
    model = GaussianMixture(2, random_state=0).fit(x[:, None])

    def loss(p):
        densities = norm.pdf(x[:, None], p[:2], np.exp(p[2:4]))
        return -np.log(densities @ [expit(p[4]), expit(-p[4])]).sum()

    best = minimize(loss, [0, 2, 0, 0, 1], method="L-BFGS-B", tol=1e-11)
    assert model.converged_
    assert len(x) * model.score(x[:, None]) > -best.fun - 0.02
