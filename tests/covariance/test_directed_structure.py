"""The directed covariance structure, in mixtures and HMMs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from skgm._data import Sequences
from skgm.covariance import Directed
from skgm.mixture import GaussianMixture
from skgm.sequence import GMMHMM, GaussianHMM
from tests.reference import two_levels

GRAPH = {0: [2, 3], 1: [0], 4: [1, 3]}


def correlated(gaps=False):
    rng = np.random.default_rng(0)
    X = np.vstack(
        [rng.normal(m, size=(120, 5)) @ rng.normal(size=(5, 5)) for m in (0, 2)]
    )
    return np.where(gaps & (rng.random(X.shape) < 0.1), np.nan, X)


def ready(**changes):
    slopes = np.zeros((1, 3, 3))
    slopes[0, 0, 2], slopes[0, 1, 0] = 0.7, -1.2
    arrays = {"coefficients": slopes, "noise_variance": [[0.5, 1.0, 2.0]]} | changes
    return GaussianMixture.from_params(
        means=[[1.0, 2, 3]], weights=[1.0], covariance_type="directed", **arrays
    )


def test_density_and_draws_follow_the_formula():
    model = ready()
    unmixing = np.eye(3) - model.coefficients_[0]
    covariance = np.linalg.inv(unmixing.T @ np.diag([2, 1, 0.5]) @ unmixing)
    X = model.sample(20000, random_state=0)[0]
    assert_allclose(np.cov(X.T), covariance, atol=0.1)
    expected = multivariate_normal([1, 2, 3], covariance).logpdf(X)
    assert_allclose(model.score_samples(X), expected)
    X[:, 0] = np.nan
    expected = multivariate_normal([2, 3], covariance[1:, 1:]).logpdf(X[:, 1:])
    assert_allclose(model.score_samples(X), expected)
    assert model.aic(X) + 2 * expected.sum() == pytest.approx(2 * (3 + 3 + 2))


@pytest.mark.like_cases
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("kind", ["directed", Directed(GRAPH), Directed(max_parents=1)])
@pytest.mark.parametrize("frozen", [(), "coefficients", "noise_variance"])
@pytest.mark.parametrize("floor", [1e-6, 0.2])
def test_em_never_falls(gaps, kind, frozen, floor):
    X = correlated(gaps)
    options = {"covariance_type": kind, "frozen": frozen, "variance_floor": floor}
    options |= {"init": "random", "tol": 0, "max_iter": 12, "random_state": 0}
    for model, data in [
        (GaussianMixture(3, **options), X),
        (GaussianHMM(2, **options), [X]),
        (GMMHMM(2, 2, **options), [X[:100], X[100:]]),
    ]:
        assert np.diff(model.fit(data).history_).min() > -1e-8
        if frozen:
            end = getattr(model, f"{frozen}_")
            model.set_params(max_iter=0).fit(data)
            assert_array_equal(getattr(model, f"{frozen}_"), end)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "kind", [Directed(max_parents=None), Directed(np.tri(5, k=-1, dtype=bool).T)]
)
def test_all_parents_equal_full(kind, gaps):
    X = correlated(gaps)
    ours, full = (
        GaussianMixture(2, covariance_type=k, random_state=0).fit(X)
        for k in (kind, "full")
    )
    assert_allclose(ours.score_samples(X), full.score_samples(X), atol=1e-6)
    assert ours.bic(X) == pytest.approx(full.bic(X))


def test_units_change_only_the_jacobian():
    X, scales = correlated(), 10.0 ** np.array([-8, 8, 0, 3, -5])
    first, second = (
        GMMHMM(2, 2, covariance_type="directed", random_state=0).fit([x])
        for x in (X, (X + 100) * scales)
    )
    assert_array_equal(first.coefficients_ != 0, second.coefficients_ != 0)
    assert (first.coefficients_ != 0).sum(axis=-1).max() == 2
    moved = second.score([(X + 100) * scales]) + len(X) * np.log(scales).sum()
    assert moved == pytest.approx(first.score([X]))


def test_derivatives_equal_finite_differences():
    model, X = ready(), correlated(gaps=True)[:20, :3]
    engine = model._model()
    statistics = engine.statistics(Sequences.from_rows(X, True), pooled=False)
    cells = [("noise_variance", (0, i)) for i in range(3)]
    cells += [("coefficients", (0, 0, 2)), ("coefficients", (0, 1, 0))]
    gradient = engine.gradient(statistics, "covariances", False)
    for column, (name, cell) in zip(gradient.T, cells, strict=True):
        value = getattr(model, f"{name}_")
        step = np.zeros_like(value)
        step[cell] = 1e-6
        up, down = (ready(**{name: value + s}).score_samples(X) for s in (step, -step))
        assert_allclose(column, (up - down) / 2e-6, atol=1e-5)
    assert engine.gradient_labels(list("abc"))["covariances"][3] == "0_a_on_c"


@pytest.mark.like_cases(2)
@pytest.mark.filterwarnings("ignore:The training data never visit")
@pytest.mark.parametrize(
    ("where", "value"),
    [(np.s_[:, 0], 7.0), (np.s_[:, 1], np.nan), (-1, 1e12), (np.s_[:], 3.0), (0, 0)],
)
def test_degenerate_data_give_a_finite_model(where, value):
    clean = two_levels(2)[:, [0, 1, 1]]
    X = clean.copy()
    X[where] = value
    model = GMMHMM(2, 2, covariance_type="directed", random_state=0).fit([X])
    assert np.isfinite(model.score([clean]))


@pytest.mark.parametrize(
    "parents",
    [{0: [1], 1: [0]}, {0: [0]}, {0: [9]}, [[1]], "all", np.eye(5, dtype=int)],
)
def test_bad_parents_are_refused(parents):
    with pytest.raises(ValueError, match="parents"):
        GaussianMixture(covariance_type=Directed(parents)).fit(correlated())
