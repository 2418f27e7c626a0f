"""The factor structure, in mixtures and HMMs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA

from skgm._data import Sequences
from skgm.covariance import Factor
from skgm.mixture import GaussianMixture
from skgm.sequence import GMMHMM, GaussianHMM

noises = pytest.mark.parametrize("noise", ["diag", "spherical"])


def parameters(noise, scale=1.0):
    rng = np.random.default_rng(0)
    return {
        "weights": np.array([0.4, 0.6]),
        "means": 3 * rng.normal(size=(2, 6)),
        "components": rng.normal(size=(2, 2, 6)),
        "noise_variance": scale * rng.uniform(0.2, 1, (2, 6) if noise == "diag" else 2),
    }


def build(noise, arrays):
    return GaussianMixture.from_params(covariance_type=Factor(noise=noise), **arrays)


def matrices(model):
    pairs = zip(model.components_, model.noise_variance_)
    return np.array([w.T @ w + np.eye(w.shape[1]) * v for w, v in pairs])


def draw(noise, n=200, gaps=False):
    X = build(noise, parameters(noise)).sample(n, random_state=0)[0]
    if gaps:
        X.flat[::7] = np.nan
    return X


@noises
@pytest.mark.parametrize("scale", [1, 1e-6])
def test_scores_equal_scipy(noise, scale):
    model = build(noise, parameters(noise, scale))
    X = model.sample(600, random_state=0)[0]
    parts = zip(model.weights_, model.means_, matrices(model))
    expected = sum(w * multivariate_normal(m, c).pdf(X) for w, m, c in parts)
    assert_allclose(model.score_samples(X), np.log(expected), atol=1e-6)


@pytest.mark.like_cases
@noises
@pytest.mark.parametrize("model", [GaussianMixture(2), GaussianHMM(2), GMMHMM(2, 2)])
@pytest.mark.parametrize(
    ("gaps", "frozen", "floor"),
    [
        (True, (), 0),
        (False, (), 0.2),
        (False, "components", 0),
        (True, "noise_variance", 0),
    ],
)
def test_em_never_falls(noise, model, gaps, frozen, floor):
    X = draw(noise, gaps=gaps)
    model.set_params(covariance_type=Factor(2, noise), frozen=frozen, random_state=0)
    model.set_params(variance_floor=floor, tol=0, max_iter=12, init="random")
    history = model.fit(X if isinstance(model, GaussianMixture) else [X]).history_
    assert np.diff(history).min() > -1e-8
    assert history[-1] > history[0]


@noises
@pytest.mark.parametrize("name", ["components", "noise_variance"])
def test_frozen_values_are_kept(noise, name):
    init = {name: parameters(noise)[name]}
    model = GaussianMixture(2, covariance_type=Factor(2, noise), init=init, frozen=name)
    assert_array_equal(getattr(model.fit(draw(noise)), f"{name}_"), init[name])


@noises
def test_recovers_the_covariances(noise):
    model = GaussianMixture(2, covariance_type=Factor(2, noise), random_state=0)
    fitted = matrices(model.fit(draw(noise, 10_000)))[np.argsort(model.weights_)]
    assert_allclose(fitted, matrices(build(noise, parameters(noise))), 0.1, 0.15)


def test_one_spherical_gaussian_is_pca():
    X = draw("diag")
    model = GaussianMixture(covariance_type=Factor(2, "spherical")).fit(X)
    assert_allclose(matrices(model)[0], PCA(2).fit(X).get_covariance() * 199 / 200)


@pytest.mark.parametrize("n_features", [1, 2, 6])
def test_units_change_only_the_jacobian(n_features):
    X, scales = draw("diag")[:, :n_features], np.logspace(-8, 8, n_features)
    first, second = (
        GaussianMixture(2, covariance_type="factor", random_state=0).fit(x).score(x)
        for x in (X, X * scales)
    )
    assert_allclose(second + np.log(scales).sum(), first)


@noises
@pytest.mark.parametrize("gaps", [False, True])
def test_gradient_equals_finite_differences(noise, gaps):
    X, arrays = draw(noise, 4, gaps), parameters(noise)
    model = build(noise, arrays)._model()
    statistics = model.statistics(Sequences.from_rows(X, gaps), pooled=False)
    columns = []
    for name in ("components", "noise_variance"):
        for step in 1e-6 * np.eye(arrays[name].size).reshape(-1, *arrays[name].shape):
            up, down = (
                build(noise, arrays | {name: arrays[name] + s}).score_samples(X)
                for s in (step, -step)
            )
            columns.append((up - down) / 2e-6)
    actual = model.gradient(statistics, "covariances", natural=False)
    assert_allclose(actual, np.transpose(columns), atol=1e-6)
    assert len(model.gradient_labels(list("abcdef"))["covariances"]) == len(columns)


@noises
def test_natural_gradient_has_unit_variance(noise):
    arrays = {k: v[:1] for k, v in parameters(noise).items()} | {"weights": [1]}
    mixture = build(noise, arrays)
    rows, model = mixture.sample(20_000, random_state=0)[0], mixture._model()
    statistics = model.statistics(Sequences.from_rows(rows), pooled=False)
    assert_allclose(model.gradient(statistics, "covariances", True).std(0), 1, 0.06)


@pytest.mark.parametrize(
    ("settings", "count"),
    [(Factor(2), 17), (Factor(2, "spherical"), 12), (Factor(5), 21)],
)
def test_parameter_count(settings, count):
    X = draw("diag")
    model = GaussianMixture(covariance_type=settings).fit(X)
    assert_allclose(model.aic(X) / 2 + model.score_samples(X).sum(), 6 + count)


@pytest.mark.parametrize("bad", [{"rank": 7}, {"rank": 0}, {"noise": "full"}])
def test_bad_setting_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        GaussianMixture(covariance_type=Factor(**bad)).fit(draw("diag"))


@pytest.mark.like_cases
@pytest.mark.parametrize("model", [GaussianMixture, GaussianHMM, GMMHMM])
@pytest.mark.parametrize(
    ("kind", "name"), [("factor", "components"), ("directed", "coefficients")]
)
def test_frozen_covariances_stands_for_a_structures_own_arrays(model, kind, name):
    X = np.random.default_rng(0).normal(size=(4, 20, 3)).cumsum(axis=2)
    X = np.vstack(X) if model is GaussianMixture else X
    alias, named, free = (
        model(2, covariance_type=kind, frozen=frozen, tol=0.1, random_state=0).fit(X)
        for frozen in ("covariances", [name, "noise_variance"], ())
    )
    assert alias.bic(X) == named.bic(X) != free.bic(X)
