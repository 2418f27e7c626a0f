"""Emissions and chains against plain likelihoods, written out here."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import expm
from scipy.optimize import minimize
from scipy.special import expit, softmax

from skgm.emissions import (
    Gamma,
    Gaussian,
    NegativeBinomial,
    Poisson,
    StudentT,
    VonMises,
    ZeroInflated,
)
from skgm.sequence import HMM, Stream
from skgm.transitions import ContinuousTime, InputDriven, Markov, SemiMarkov

REGIMES = np.arange(240) // 30 % 2


def forward(first, moves, densities):
    """Return the log likelihood. moves[t] leads into frame t."""
    total, current = 0.0, np.asarray(first)
    for t, density in enumerate(np.nan_to_num(densities, nan=1.0)):
        current = (current @ moves[t] if t else current) * density
        total += np.log(current.sum())
        current /= current.sum()
    return total


def stationary_likelihood(leaving, densities):
    a, b = leaving
    moves = [np.array([[1 - a, a], [b, 1 - b]])] * len(densities)
    return forward(np.array([b, a]) / (a + b), moves, densities)


def _nbinom(x, p):
    means, sizes = np.exp(p[:2]), np.exp(p[2:4])
    return stats.nbinom.pmf(x, sizes, sizes / (sizes + means))


def _inflated(x, p):
    zero = expit(p[2:])
    return zero * (x == 0) + (1 - zero) * stats.poisson.pmf(x, np.exp(p[:2]))


# The part, a draw, the density at unconstrained parameters, and their true values.
FAMILIES = {
    "student": (
        StudentT(),
        lambda rng: 4 * REGIMES + rng.standard_t(3, 240) * (1 + REGIMES),
        lambda x, p: stats.t.pdf(x, np.exp(p[4:]), p[:2], np.exp(p[2:4])),
        [0, 4, 0, 0.7, 1.1, 1.1],
    ),
    "negative binomial": (
        NegativeBinomial(),
        lambda rng: rng.negative_binomial(2, 2 / (4 + 15 * REGIMES)),
        _nbinom,
        np.log([2, 17, 2, 2]),
    ),
    "gamma": (
        Gamma(),
        lambda rng: rng.gamma(2 + 4 * REGIMES),
        lambda x, p: stats.gamma.pdf(x, np.exp(p[:2]), scale=np.exp(p[2:])),
        np.log([2, 6, 1, 1]),
    ),
    "von Mises": (
        VonMises(),
        lambda rng: rng.vonmises(3 * REGIMES, 3),
        lambda x, p: stats.vonmises.pdf(x, np.exp(p[2:]), p[:2]),
        [0, 3, 1.1, 1.1],
    ),
    "zero-inflated": (
        ZeroInflated(Poisson()),
        lambda rng: rng.poisson(3 + 7 * REGIMES) * (rng.random(240) > 0.3),
        _inflated,
        [1.1, 2.3, -0.8, -0.8],
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fit_equals_a_direct_optimisation(family):
    part, draw, density, truth = FAMILIES[family]
    x = draw(np.random.default_rng(0)).astype(float)[:, None]
    x[5::17] = np.nan
    model = HMM(2, part, start="stationary", random_state=0).fit([x])

    def loss(p):
        return -stationary_likelihood(expit(p[:2]), density(x, p[2:]))

    best = minimize(loss, [-3.3, -3.3, *truth], method="L-BFGS-B")
    assert model.score([x]) == pytest.approx(-best.fun, abs=0.005)
    assert model.aic([x]) == pytest.approx(2 * best.fun + 2 * len(best.x), abs=0.01)


def test_a_student_t_of_several_features_shares_each_frames_tail():
    rng = np.random.default_rng(0)
    x = stats.multivariate_t([0, 1], [[2, 0], [0, 1]], 4, seed=rng).rvs(300)
    x[::7, 0] = np.nan
    model = HMM(1, StudentT()).fit([x])
    shape = np.diag(model.scales_[0] ** 2)
    mean, df, gaps = model.means_[0], model.df_.item(), np.isnan(x[:, 0])
    whole = stats.multivariate_t(mean, shape, df).logpdf(x[~gaps]).sum()
    rest = stats.t(df, mean[1], shape[1, 1] ** 0.5).logpdf(x[gaps, 1]).sum()
    assert model.score([x]) == pytest.approx(whole + rest)
    assert np.diff(model.history_).min() > -1e-8


def test_inputs_drive_the_move_into_their_frame_and_the_first_state():
    rng = np.random.default_rng(0)
    arrays = {
        "transition_intercepts": rng.normal(size=(3, 3)),
        "transition_coefs": rng.normal(size=(3, 3, 1)),
        "start_intercepts": rng.normal(size=(1, 3)),
        "start_coefs": rng.normal(size=(1, 3, 1)),
    }
    model = HMM.from_params(
        transitions=InputDriven([1], [2]),
        columns=3,
        means=[[0], [1], [2]],
        covariances=np.ones((3, 1)),
        **arrays,
    )
    x, (a, b, c, d) = rng.normal(size=(12, 3)), arrays.values()
    moves = [softmax(a + b[..., 0] * u, axis=1) for u in x[:, 1]]
    first = softmax(c[0] + d[0, :, 0] * x[0, 2])
    right = forward(first, moves, stats.norm.pdf(x[:, :1], [0, 1, 2]))
    assert model.score([x]) == pytest.approx(right)


def test_continuous_time_moves_by_the_exponential_of_the_intensities():
    rng = np.random.default_rng(0)
    rates = np.array([[-0.5, 0.3, 0.2], [1, -1.5, 0.5], [0.1, 0.1, -0.2]])
    model = HMM.from_params(
        transitions=ContinuousTime(1),
        columns=2,
        startprob=[0.2, 0.3, 0.5],
        intensities=rates,
        means=[[0], [1], [2]],
        covariances=np.ones((3, 1)),
    )
    gaps = rng.exponential(2, 12) * (np.arange(12) != 4)
    x = np.column_stack([rng.normal(size=12), gaps.cumsum()])
    densities = stats.norm.pdf(x[:, :1], [0, 1, 2])
    right = forward([0.2, 0.3, 0.5], [expm(rates * gap) for gap in gaps], densities)
    assert model.score([x]) == pytest.approx(right)
    with pytest.raises(ValueError, match="time"):
        model.score([x[::-1]])


def test_parts_hold_only_settings_and_a_fit_leaves_copies():
    x, part = (3 * REGIMES + np.sin(np.arange(240)))[:, None], Gaussian()
    model = HMM(2, part).set_params(emission__n_mix=2).fit([x])
    assert not hasattr(part, "means_")
    assert model.emission_.means_.shape == (2, 2, 1)
    before = model.score([x])
    model.emission_.means_ = model.emission_.means_ + 1
    assert model.score([x + 1]) == pytest.approx(before)
    assert_allclose(model.transitions_.transmat_.sum(axis=1), 1)


def test_a_gamma_of_small_amounts_is_not_floored_by_one_of_large():
    x = np.random.default_rng(0).gamma(3, np.where(REGIMES, 1e4, 0.1))
    model = HMM(2, Gamma(), random_state=0).fit([x])
    shape, _, scale = stats.gamma.fit(x[REGIMES == 0], floc=0)
    assert model.stds_[0, 0] == pytest.approx(shape**0.5 * scale, rel=1e-3)


def test_a_column_of_nothing_but_zeros_can_be_inflated():
    x = np.column_stack([np.zeros(240), np.random.default_rng(0).gamma(3, size=240)])
    model = HMM(1, ZeroInflated(Gamma())).fit([x])
    assert_allclose(model.zero_mass_, [[1, 0]], atol=1e-9)
    assert model.score([x]) == pytest.approx(
        HMM(1, Gamma()).fit([x[:, 1]]).score([x[:, 1]])
    )


def test_a_student_t_keeps_its_digits_near_the_gaussian():
    x, arrays = np.linspace(-2, 2, 9), {"means": [[0]], "scales": [[1]], "df": [1e12]}
    model = HMM.from_params(
        emission=StudentT(), startprob=[1], transmat=[[1]], **arrays
    )
    assert model.score([x]) == pytest.approx(stats.norm.logpdf(x).sum(), abs=1e-9)


def test_errors_blame_only_the_columns_at_fault():
    visits = pd.DataFrame({"who": "ann", "day": np.arange(240.0), "x": np.sin(REGIMES)})
    model = HMM(1, {"x": Gaussian()}, transitions=ContinuousTime("day")).fit([visits])
    with pytest.raises(ValueError, match="same order"):
        model.score([visits[["x", "day", "who"]]])
    with pytest.raises(ValueError, match="convert the columns 'day'"):
        model.fit([visits.assign(day=pd.date_range("2020", periods=240))])


@pytest.mark.parametrize("chain", [Markov(), InputDriven(0), ContinuousTime(1)])
def test_a_stationary_chain_moves_when_its_starts_already_balance(chain):
    # Half start in each state, as under the first guess, so that they pull nowhere.
    paths = [[0] * 6 + [1] * 2, [1] + [0] * 7] * 10
    X = [np.column_stack([np.ones(8), np.arange(8), path]) for path in paths]
    model = HMM(2, {"n": Stream(2, "bernoulli")}, transitions=chain, start="stationary")
    model.fit(X, states=paths)

    def loss(p):
        leaving = expit(p)
        return -sum(stationary_likelihood(leaving, np.eye(2)[path]) for path in paths)

    best = minimize(loss, [-2, -1])
    assert model.score_samples(X).sum() == pytest.approx(-best.fun, abs=0.005)


def test_stickiness_is_refused_where_no_state_stays():
    with pytest.raises(ValueError, match="stickiness"):
        HMM(2, transitions=SemiMarkov(), stickiness=1).fit([REGIMES * 1.0])
