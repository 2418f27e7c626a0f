"""Held entries and shared arrays: the fit, the criteria and the summary."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from skgm.decomposition import FactorAnalysis
from skgm.emissions import Categorical, Gamma, Gaussian, Regression, StudentT
from skgm.inspection import summarize
from skgm.mixture import GaussianMixture
from skgm.sequence import HMM, GaussianHMM, LinearDynamicalSystem
from skgm.transitions import ContinuousTime, InputDriven
from tests.engine.test_parameter_map import check_map, tracks

TRUTH = GaussianHMM.from_params(
    startprob=[0.5, 0.5],
    transmat=[[0.9, 0.1], [0.2, 0.8]],
    means=[[0.0], [4.0]],
    covariances=[[1.0], [2.0]],
)
X = TRUTH.sample(5, 80, random_state=0)[0]
FIRST = np.array([[True], [False]])


def count(model, X):
    return round(model.aic(X) / 2 + model.score_samples(X).sum())


def test_a_shared_variance_is_a_tied_one():
    shared = HMM(2, shared="covariances", random_state=0).fit(X)
    tied = GaussianHMM(2, covariance_type="tied", random_state=0).fit(X)
    assert shared.converged_ and shared.covariances_[0] == shared.covariances_[1]
    assert_allclose(shared.bic(X), tied.bic(X), atol=0.01)
    ours, theirs = summarize(shared, X), summarize(tied, X)
    assert list(ours.names) == list(theirs.names)
    assert_allclose(ours.standard_errors, theirs.standard_errors, 0.01)


def test_a_held_mean_gives_the_best_fit_with_that_mean():
    start = {"means": [[0.5], [3.0]]}
    model = GaussianHMM(2, init=start, frozen={"means": FIRST}).fit(X)
    assert model.means_[0, 0] == 0.5 and count(model, X) == 6 and model.converged_
    for change in -0.05, 0.05:
        start = {"means": model.means_ + change * ~FIRST}
        other = GaussianHMM(2, init=start, frozen="means").fit(X)
        assert other.score(X) < model.score(X)
    names = summarize(model, X).names
    assert "means[1, 0]" in names and "means[0, 0]" not in names


def test_a_held_probability_leaves_the_others_their_proportions():
    tokens = [list("aaabbbbbcc")]
    model = HMM(
        1,
        Categorical([*"abc"]),
        init={"emissionprob": [[0.6, 0.2, 0.2]]},
        frozen={"emissionprob": [True, False, False]},
    ).fit(tokens)
    assert_allclose(model.emissionprob_, [[0.6, 0.4 * 5 / 7, 0.4 * 2 / 7]], 5e-3)
    assert count(model, tokens) == 1 and np.diff(model.history_).min() > -1e-9


def test_a_zero_covariance_splits_a_gaussian():
    rng = np.random.default_rng(0)
    rows, apart = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 3)), np.zeros((3, 3))
    apart[0, 1:] = 1
    model = GaussianMixture(
        1,
        covariance_type="full",
        init={"covariances": [np.eye(3)]},
        frozen={"covariances": apart > 0},
    ).fit(rows)
    right = np.cov(rows.T, ddof=0) * (1 - apart - apart.T)
    assert_allclose(model.covariances_[0], right, 2e-3)
    assert count(model, rows) == 3 + 4


def test_shared_tails_and_slopes():
    rng, high = np.random.default_rng(0), np.arange(600) // 30 % 2
    x = rng.normal(size=600)
    model = HMM(2, StudentT(), shared="df", random_state=0)
    model.fit([9 * high + rng.standard_t(3, 600)])
    assert model.df_[0] == model.df_[1] == pytest.approx(3, abs=0.8)
    y = 30 * high + 2 * x + rng.normal(size=600)
    model = HMM(2, Regression([0]), shared=["coefs", "covariances"], random_state=0)
    right = np.linalg.lstsq(np.c_[x, high, 1 - high], y)[0][0]
    assert_allclose(model.fit([np.c_[x, y]]).coefs_.ravel(), right, 1e-3)


def test_the_floor_still_holds():
    frames = [np.r_[np.zeros(30), np.random.default_rng(0).normal(5, 1, 70)]]
    model = GaussianHMM(2, init={"means": [[0.0], [3.0]]}, frozen={"means": FIRST})
    with pytest.warns(UserWarning, match="variance floor"):
        model.fit(frames)
    assert_allclose(model.covariances_[0], model.floor_, 3e-3)
    assert_allclose(model.means_[1], frames[0][30:].mean(), 1e-3)


def test_an_entry_of_a_linear_system():
    series = [np.random.default_rng(0).normal(size=(150, 2)).cumsum(axis=0)]
    start = {
        "transition_matrix": [[0.9, 0], [0.1, 0.9]],
        "observation_matrix": np.eye(2),
    }
    held = {"observation_matrix": True, "transition_matrix": np.eye(2, k=1) > 0}
    model = LinearDynamicalSystem(2, init=start, frozen=held, tol=1e-4).fit(series)
    assert model.transition_matrix_[0, 1] == 0 != model.transition_matrix_[1, 0] - 0.1
    free = clone(model).set_params(frozen="observation_matrix").fit(series)
    assert count(model, series) == count(free, series) - 1


def test_partial_fit_breaks_no_constraint():
    model = HMM(2, shared="covariances", random_state=0).fit(X[:3])
    after = deepcopy(model).partial_fit(X[3:])
    assert_allclose(after.covariances_, model.covariances_)


CORNER = np.arange(9).reshape(3, 3) == 1
ROWS = [[0.6, 0.2, 0.1], [0.2, 0.6, 0.1], [0.2, 0.2, 0.5]]


@pytest.mark.like_cases(3)
@pytest.mark.parametrize(
    ("options", "held", "n_free"),
    [
        ({"end": "last"}, {"transmat": (ROWS, CORNER)}, 2 + 8 + 6),
        ({"start": "stationary"}, {"transmat": (np.full((3, 3), 1 / 3), CORNER)}, 11),
        ({"shared": "0_stds"}, {"0_means": ([[1], [2], [3]], CORNER[0, :, None])}, 11),
        (
            {"transitions": ContinuousTime(4)},
            {"intensities": (np.full((3, 3), 0.2), CORNER)},
            2 + 5 + 6,
        ),
        (
            {"transitions": InputDriven(3)},
            {"transition_coefs": (np.zeros((3, 3, 1)), CORNER[..., None])},
            2 + 11 + 6,
        ),
        (
            {"emission": Gaussian("full", 2), "shared": ["weights", "covariances"]},
            {},
            69,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_the_gradient_is_exact(options, held, n_free):
    init, frozen = ({k: v[part] for k, v in held.items()} for part in range(2))
    settings = {"emission": {0: Gamma()}, "init": init, "frozen": frozen} | options
    model = HMM(3, max_iter=2, random_state=0, **settings).fit(tracks())
    check_map(model, tracks(), n_free)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GaussianHMM(2, frozen={"means": FIRST}), "init must give their values"),
        (GaussianHMM(2, frozen={"means": [[0.0], [1.0]]}), "values to hold go in init"),
        (
            GaussianHMM(2, init={"means": [[0], [1]]}, frozen={"means": [True] * 3}),
            r"must have shape \(2, 1\)",
        ),
        (HMM(2, shared="transmat"), "a row for each state"),
        (HMM(2, shared="variance"), "Each name in shared"),
        (FactorAnalysis(1, frozen={"mean": [True]}), "a name or a list of names"),
    ],
)
def test_bad_constraints(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X[0] if isinstance(model, FactorAnalysis) else X)
