"""init, frozen and from_params."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.base import clone

from skgm.decomposition import (
    FactorAnalysis,
    IndependentFactorAnalysis,
    MultilevelFactorAnalysis,
    ProbabilisticPCA,
)

RNG = np.random.default_rng(0)
BASE = {"mean": RNG.normal(size=6), "noise_variance": RNG.uniform(0.5, 1, 6)}
LOADINGS = RNG.normal(size=(2, 6))
SOURCES = {
    "source_weights": np.array([[0.3, 0.7], [0.5, 0.5]]),
    "source_means": np.array([[-1.5, 1.0], [-1.0, 2.0]]),
    "source_variances": np.array([[0.2, 0.3], [0.4, 0.2]]),
}
HIDDEN = {
    "components": RNG.normal(size=(3, 6)),
    "hidden_components": RNG.normal(size=(2, 3)),
    "hidden_noise_variance": np.array([0.2, 0.3, 0.4]),
}
ARRAYS = {
    FactorAnalysis: BASE | {"components": LOADINGS},
    ProbabilisticPCA: BASE | {"loadings": LOADINGS, "noise_variance": 0.7},
    IndependentFactorAnalysis: BASE | SOURCES | {"components": LOADINGS},
    MultilevelFactorAnalysis: BASE | SOURCES | HIDDEN,
}
EACH = pytest.mark.parametrize("cls", ARRAYS)


def draw(cls, n=200, gaps=0.0):
    X = cls.from_params(**ARRAYS[cls]).sample(n, random_state=0)[0]
    return np.where(np.random.default_rng(1).random(X.shape) < gaps, np.nan, X)


def count(model, X):
    return round(model.aic(X) / 2 + model.score_samples(X).sum())


@EACH
def test_from_params_keeps_its_arrays(cls):
    model = cls.from_params(**ARRAYS[cls])
    for name, array in ARRAYS[cls].items():
        assert_allclose(getattr(model, f"{name}_"), array, atol=1e-12)
    X = draw(cls, 50_000)
    assert_allclose(model.get_covariance(), np.cov(X.T), atol=0.05 * X.var(0).max())


@pytest.mark.parametrize("cls", [FactorAnalysis, ProbabilisticPCA])
def test_from_params_is_the_gaussian_that_it_describes(cls):
    model, X = cls.from_params(**ARRAYS[cls]), draw(cls)
    matrix = LOADINGS.T @ LOADINGS + ARRAYS[cls]["noise_variance"] * np.eye(6)
    gaussian = multivariate_normal(BASE["mean"], matrix)
    assert_allclose(model.score_samples(X), gaussian.logpdf(X))
    expected = (X - BASE["mean"]) @ np.linalg.solve(matrix, LOADINGS.T)
    assert_allclose(model.posterior(X)[0], expected)


@pytest.mark.like_cases
@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize(
    ("cls", "name"), [(cls, name) for cls in ARRAYS for name in ARRAYS[cls]]
)
def test_frozen_array_stays_and_the_likelihood_rises(cls, name, gaps):
    X, truth = draw(cls, gaps=gaps), cls.from_params(**ARRAYS[cls])
    model = clone(truth).set_params(init=ARRAYS[cls], frozen=name, max_iter=8).fit(X)
    assert_allclose(getattr(model, f"{name}_"), ARRAYS[cls][name], atol=1e-12)
    assert model.history_[0] == pytest.approx(truth.score_samples(X).sum())
    assert (np.diff([*model.history_, model.score_samples(X).sum()]) > -1e-8).all()
    assert model.score(X) > truth.score(X)


@pytest.mark.slow
@EACH
def test_lone_free_array_reaches_its_maximum(cls):
    X, rng = draw(cls, gaps=0.1), np.random.default_rng(0)
    for name in sorted(ARRAYS[cls].keys() - {"source_weights"}):
        model = clone(cls.from_params(**ARRAYS[cls]))
        frozen = ARRAYS[cls].keys() - {name}
        model.set_params(init=ARRAYS[cls], frozen=frozen, tol=1e-7).fit(X)
        best = getattr(model, f"{name}_")
        step = 0.02 * best * rng.normal(size=np.shape(best))
        for moved in best + step, best - step:
            other = cls.from_params(**ARRAYS[cls] | {name: moved})
            assert other.score(X) < model.score(X), name


@pytest.mark.parametrize(
    ("cls", "frozen", "expected"),
    [
        (FactorAnalysis, ["components"], 12),
        (FactorAnalysis, ["mean", "noise_variance"], 11),
        (ProbabilisticPCA, ["loadings"], 7),
        (IndependentFactorAnalysis, [], 6 + 12 + 6 + 2 * 3),
        (IndependentFactorAnalysis, ["components"], 6 + 6 + 2 * 4),
        (IndependentFactorAnalysis, list(SOURCES), 6 + 12 + 6),
        (MultilevelFactorAnalysis, [], 6 + (18 - 3 + 6) + 6 + 2 * 3),
        (MultilevelFactorAnalysis, list(ARRAYS[MultilevelFactorAnalysis]), 0),
    ],
)
def test_criteria_count_only_what_is_free(cls, frozen, expected):
    model = cls.from_params(**ARRAYS[cls]).set_params(frozen=frozen)
    assert count(model, draw(cls)) == expected


@pytest.mark.parametrize(
    ("settings", "match"),
    [
        ({"init": "random"}, "init"),
        ({"init": {"means": np.zeros(6)}}, "means"),
        ({"init": {"mean": np.zeros(5)}}, r"mean must have shape \(6,\)"),
        ({"init": {"noise_variance": np.zeros(6)}}, "positive"),
        ({"frozen": "rates"}, "rates"),
        ({"frozen": "components", "rotation": "varimax"}, "cannot be rotated"),
    ],
)
def test_refusals(settings, match):
    with pytest.raises(ValueError, match=match):
        FactorAnalysis(2, **settings).fit(draw(FactorAnalysis))


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("cls", [FactorAnalysis, ProbabilisticPCA])
def test_parameter_map_has_the_exact_gradient(cls, gaps):
    X, rng = draw(cls, gaps=gaps), np.random.default_rng(0)
    model = cls(2, rotation="oblimin").fit(X)
    parameters, data = deepcopy(model)._parameter_map(), model._pack(X, reset=False)
    assert_allclose(
        parameters.scores(parameters.vector, data)[0], model.score_samples(X)
    )
    point = parameters.vector + rng.normal(0, 0.05, len(parameters.names))
    rows, step = parameters.scores(point, data)[1], rng.normal(0, 1e-6, len(point))
    above, below = (parameters.scores(point + s, data)[0] for s in (step, -step))
    assert_allclose(rows @ step, (above - below) / 2, 1e-4, 1e-11)
    assert_allclose(parameters.gradient(point, data)[1], rows.sum(axis=0))
