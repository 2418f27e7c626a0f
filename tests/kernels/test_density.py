import runpy
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.stats import gamma, kstest, norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator

from skgm.emissions import Categorical, Gamma, Poisson
from skgm.kernels import AugmentedDensity
from skgm.mixture import GaussianMixture
from skgm.sequence import (
    HMM,
    AutoregressiveHMM,
    CategoricalHMM,
    FactorialHMM,
    GaussianHMM,
    LinearDynamicalSystem,
    Stream,
)

MEANS = np.array([-2.0, 2.0])


def mixture(means=MEANS, variances=(1, 1)):
    return GaussianMixture.from_params(
        weights=np.full(len(means), 1 / len(means)),
        means=np.c_[list(means)],
        covariances=np.c_[list(variances)],
        covariance_type="diag",
    )


def hmm(**changes):
    arrays = {"startprob": [0.6, 0.4], "transmat": [[0.8, 0.2], [0.3, 0.7]]} | changes
    return GaussianHMM.from_params(
        means=[[-1], [1]], covariances=[[1], [0.5]], covariance_type="diag", **arrays
    )


def slides_formula(x, alpha):
    joint = 0.5 * norm.pdf(x, MEANS)
    return joint.sum() * np.exp(joint / joint.sum() @ (alpha * (x - MEANS)))


@pytest.mark.parametrize("alpha", [[0, 0], [-1, -1], [1, -1], [4, -3]])
def test_mixture_equals_the_formula_and_integrates_to_one(alpha):
    density = AugmentedDensity.from_params(mixture(), alpha)
    tau = quad(slides_formula, -20, 20, (alpha,), points=[0])[0]
    x = np.linspace(-14, 14, 2801)[:, None]
    expected = np.log([slides_formula(point, alpha) for point in x[::100]])
    assert_allclose(density.score_samples(x[::100], normalize=False), expected)
    assert_allclose(density.log_normalizer(), [np.log(tau), 0], atol=1e-7)
    assert np.exp(density.score_samples(x)).sum() * 0.01 == pytest.approx(1, abs=1e-7)


def test_standard_error_describes_the_importance_sampler():
    truth = np.log(quad(slides_formula, -20, 20, ([1, -1],))[0])
    options = {"method": "importance", "n_draws": 1000}
    estimates, errors = np.transpose(
        [
            AugmentedDensity.from_params(
                mixture(), [1, -1], random_state=seed, **options
            ).log_normalizer()
            for seed in range(40)
        ]
    )
    assert 0.6 < np.sqrt(np.mean((estimates - truth) ** 2)) / errors.mean() < 1.3


@pytest.mark.parametrize("method", ["quadrature", "importance"])
def test_one_gaussian_has_a_closed_form(method):
    covariance, alpha = np.array([[2, 0.6], [0.6, 1]]), np.array([1.5, -1])
    base = GaussianMixture.from_params(
        weights=[1], means=[[5, -3]], covariances=[covariance], covariance_type="full"
    )
    density = AugmentedDensity.from_params(base, alpha, method=method, random_state=0)
    log_tau, error = density.log_normalizer()
    assert error < 0.02
    assert abs(log_tau - alpha @ np.linalg.solve(covariance, alpha) / 2) < 4 * error


@pytest.mark.parametrize(
    ("base", "length_share"),
    [(hmm(), 1), (hmm(transmat=[[0.6, 0.2], [0.2, 0.6]], endprob=[0.2, 0.2]), 0.16)],
)
def test_hmm_integrates_to_the_probability_of_the_length(base, length_share):
    density = AugmentedDensity.from_params(
        base, [0.8, -0.3, 0.3, -0.2], wrt=["means", "variances"], random_state=0
    )
    axis = np.linspace(-9, 9, 91)
    X = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2, 1)
    total = np.exp(density.score_samples(X)).sum() * 0.2**2
    error = density.log_normalizer(2)[1]
    assert abs(total / length_share - 1) < 4 * error < 0.05
    assert density.sample(3, 5)[0][2].shape == (5, 1)


def test_discrete_hmm_sums_to_one():
    base = CategoricalHMM(2, random_state=0).fit(["aabab", "bbbab", "aaaab"] * 5)
    size = AugmentedDensity(FrozenEstimator(base), n_draws=100).fit(["ab"]).alpha_.size
    alpha = 0.5 * np.cos(np.arange(size))
    density = AugmentedDensity.from_params(base, alpha, random_state=0)
    X = ["".join(word) for word in product("ab", repeat=3)]
    assert np.exp(density.score_samples(X)).sum() == pytest.approx(1, abs=0.05)
    assert set(np.concatenate(density.sample(5, 4)[0])) <= {"a", "b"}


def test_samples_follow_the_density():
    X, states = AugmentedDensity.from_params(mixture(), [1, -1]).sample(
        3000, random_state=0
    )
    grid = np.linspace(-9, 9, 901)
    cdf = np.cumsum([slides_formula(x, [1, -1]) for x in grid])
    assert kstest(X[:, 0], lambda x: np.interp(x, grid, cdf / cdf[-1])).pvalue > 0.01
    assert (states == (X[:, 0] > 0)).all()


def test_maximum_likelihood_on_one_gaussian_matches_the_moments():
    X = np.random.default_rng(0).normal(3, 2, (500, 1))
    base = FrozenEstimator(mixture([0], [1]))
    density = AugmentedDensity(base, wrt=["means", "variances"]).fit(X)
    assert_allclose(
        density.score_samples(X), norm.logpdf(X, X.mean(), X.std())[:, 0], 1e-5
    )


@pytest.mark.parametrize(("base", "n_frames"), [(mixture(), None), (hmm(), 4)])
def test_maximum_likelihood_recovers_alpha(base, n_frames):
    truth = AugmentedDensity.from_params(base, [0.6, -0.4], random_state=0)
    X = truth.sample(1500, n_frames)[0]
    found = AugmentedDensity(FrozenEstimator(base), random_state=1).fit(X)
    assert_allclose(found.alpha_, [0.6, -0.4], atol=0.1)


@pytest.mark.parametrize(
    ("base", "alpha"),
    [(mixture(), [1.5, 0]), (mixture(), [0, 1]), (hmm(), [1.1, 0])],
)
def test_invalid_alpha_is_refused(base, alpha):
    with pytest.raises(ValueError, match="no valid density"):
        AugmentedDensity.from_params(base, alpha, wrt="variances")


def test_a_narrow_gaussian_under_a_wide_one_may_lose_its_decay():
    base = mixture([0, 0], [1, 9])
    density = AugmentedDensity.from_params(base, [1.5, 0], wrt="variances")
    x = np.linspace(-30, 30, 6001)[:, None]
    assert np.exp(density.score_samples(x)).sum() * 0.01 == pytest.approx(1)


def test_too_few_effective_draws_are_reported():
    density = AugmentedDensity.from_params(hmm(), [5, -5], n_draws=300, random_state=0)
    with pytest.warns(ConvergenceWarning, match="unreliable"):
        density.log_normalizer(100)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"alpha must have shape \(2,\)"):
        AugmentedDensity.from_params(mixture(), [1, 2, 3])
    density = AugmentedDensity.from_params(hmm(), [1, 0], method="quadrature")
    with pytest.raises(TypeError, match="n_frames"):
        density.log_normalizer()
    with pytest.raises(ValueError, match="single frames"):
        density.log_normalizer(3)
    with pytest.raises(ValueError, match="NaN"):
        density.score_samples([np.array([np.nan, 1])])


def test_example_draws_three_densities(tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib").use("agg")
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "picture.png")])
    runpy.run_path(Path(__file__).parents[2] / "examples" / "augmented_densities.py")
    assert capsys.readouterr().out.count("integral 1.000000") == 3
    assert (tmp_path / "picture.png").exists()


@pytest.mark.parametrize("alpha", [None, [0, 0, 0, 2, 0, 0, 0, -1]])
def test_tau_counts_the_unseen_tokens(alpha):
    # "c" occurs once, which gives unseen tokens a real share.
    base = CategoricalHMM(2, random_state=0).fit(["aabab", "bbbab", "aacab"])
    density = AugmentedDensity(FrozenEstimator(base), alpha, random_state=0)
    density.fit(["".join(word) for word in product("abc", repeat=3)])
    X = ["".join(word) for word in product("abcz", repeat=3)]
    assert np.exp(density.score_samples(X)).sum() == pytest.approx(1, abs=0.05)
    assert set(np.concatenate(density.sample(50, 3)[0])) <= set("abc")


def one_state(emission, **arrays):
    return HMM.from_params(emission=emission, startprob=[1], transmat=[[1]], **arrays)


def test_counts_have_a_closed_form_even_far_from_the_base():
    base, alpha = one_state(Poisson(), lambdas=[[3.0]]), 0.5
    density = AugmentedDensity.from_params(base, [alpha], n_draws=3000, random_state=0)
    log_tau, error = density.log_normalizer(20)
    assert abs(log_tau - 20 * 3 * (np.exp(alpha) - 1 - alpha)) < 4 * error < 0.2
    assert np.mean([*density.sample(50, 20)[0]]) == pytest.approx(
        3 * np.exp(alpha), 0.1
    )


# A Gamma with a mean and a deviation of 1 gains the factor x ** (2 a) exp(-a x).
@pytest.mark.parametrize("alpha", [-0.6, -0.2, 0.5])
def test_a_gamma_is_valid_while_its_shape_and_rate_stay_positive(alpha):
    base = one_state(Gamma(), means=[[1.0]], stds=[[1.0]])
    if alpha < -0.5:
        with pytest.raises(ValueError, match="no valid density"):
            AugmentedDensity.from_params(base, [alpha])
        return
    density = AugmentedDensity.from_params(base, [alpha], n_draws=3000, random_state=0)
    x = np.array([0.3, 1, 4])
    expected = gamma.logpdf(x, 1 + 2 * alpha, scale=1 / (1 + alpha))
    assert_allclose(density.score_samples(x[:, None, None]), expected, atol=0.03)


def test_streams_of_tokens_and_counts_fit_and_draw():
    rng = np.random.default_rng(0)
    X = [
        pd.DataFrame(
            {"n": rng.poisson(k, 4), "word": rng.choice(["a", "b"], 4), "id": "x"}
        )
        for k in [2] * 40 + [3] * 40
    ]
    base = HMM(1, {"n": Poisson(), "word": Categorical()}).fit(X[:40])
    density = AugmentedDensity(FrozenEstimator(base), n_draws=2000, random_state=0)
    ratio = pd.concat(X[40:])["n"].mean() / base.n_lambdas_.item()
    assert_allclose(density.fit(X[40:]).alpha_, [np.log(ratio)], atol=0.03)
    assert set(np.vstack(density.sample(9, 4)[0])[:, 1]) == {"a", "b"}


@pytest.mark.parametrize(
    ("base", "reason"),
    [
        (HMM(1, {"a": Stream([0, 1], weight=0.5)}), "weighted"),
        (FactorialHMM(inference="variational", max_iter=1), "approximate"),
        (AutoregressiveHMM(1, first_frames="condition"), "first frames"),
    ],
)
def test_a_base_must_be_a_density_of_whole_sequences(base, reason):
    with pytest.raises(ValueError, match=reason):
        AugmentedDensity(base).fit([np.random.default_rng(0).normal(size=(30, 2))])


def test_a_linear_system_integrates_to_one():
    x = np.random.default_rng(0).normal(size=(10, 6, 1)).cumsum(axis=1)
    base = LinearDynamicalSystem(1, max_iter=2).fit(x)
    density = AugmentedDensity.from_params(base, [0.2], n_draws=600, random_state=0)
    axis = np.linspace(-12, 12, 49)
    X = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2, 1)
    total = np.exp(density.score_samples(X)).sum() * 0.5**2
    assert abs(total - 1) < 4 * density.log_normalizer(2)[1] < 0.1
