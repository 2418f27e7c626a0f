"""Adaptation finds planted transforms, and gives ordinary estimators."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline

from skgm.adaptation import adapt
from skgm.adaptation._adapt import feature_transform
from skgm.discriminant import GenerativeClassifier
from skgm.mixture import GaussianMixture
from skgm.preprocessing import DeltaFeatures
from skgm.sequence import GMMHMM, GaussianHMM

RNG = np.random.default_rng(0)
MEANS, BIAS = 12 * RNG.standard_normal((12, 4)), np.array([0.5, -1, 1, 0.3])
FULL = np.eye(4) + 0.04 * RNG.standard_normal((4, 4))
MATRICES = {
    "bias": np.eye(4),
    "diagonal": np.diag(FULL.diagonal()),
    "block": block_diag(FULL[:2, :2], FULL[2:, 2:]),
    "full": FULL,
}
EXACT = {"prior": 0, "tol": 1e-5, "n_blocks": 2}
STRUCTURES = ["spherical", "diag", "full", "tied", "semi-tied", "factor", "directed"]
METHODS = ["mllr", "cmllr", "map"]


def mixture(means=MEANS, kind="diag", scale=1.0):
    one = np.ones(4) if kind == "diag" else 0.5 + 0.5 * np.eye(4)
    return GaussianMixture.from_params(
        weights=np.full(12, 1 / 12),
        means=means,
        covariances=[one * scale] * 12,
        covariance_type=kind,
    )


def draw(model, n=12_000):
    return model.sample(n, random_state=0)[0]


def words(n):
    rng, y = np.random.default_rng(n), np.arange(n) % 3
    steps = [np.repeat(MEANS[4 * k : 4 * k + 4] / 6, 5, axis=0) for k in y]
    return np.array(steps) + rng.standard_normal((n, 20, 4)), y


def classifier(kind="diag", units=1.0):
    X, y = words(30)
    base = GMMHMM(2, 2, covariance_type=kind, topology="left-right", tol=0.05)
    base.set_params(random_state=0)
    return GenerativeClassifier(base, likelihood_scale=1).fit(X * units, y)


@pytest.mark.parametrize("kind", ["diag", "full"])
@pytest.mark.parametrize("transform", MATRICES)
def test_planted_transforms_are_recovered(transform, kind):
    model, matrix = mixture(kind=kind), MATRICES[transform]
    moved = MEANS @ matrix.T + BIAS
    X = draw(mixture(moved, kind))
    found = adapt(model, X, transform_type=transform, n_transforms=1, **EXACT)
    assert_allclose(found.means_, moved, atol=0.1)

    X = (draw(model) - BIAS) @ np.linalg.inv(matrix).T
    found = feature_transform(model, X, transform_type=transform, **EXACT)
    assert_allclose(found.matrix, matrix, atol=0.01)
    assert_allclose(found.bias, BIAS, atol=0.05)
    assert not found.matrix[matrix == 0].any()


@pytest.mark.parametrize("method", ["mllr", "map"])
def test_planted_variances_are_recovered(method):
    truth = mixture(MEANS + BIAS, scale=np.array([0.5, 1, 2, 3]))
    found = adapt(mixture(), draw(truth), method=method)
    assert_allclose(found.covariances_, truth.covariances_, rtol=0.2)
    assert_allclose(found.means_, truth.means_, atol=0.2)


@pytest.mark.parametrize("method", ["mllr", "cmllr"])
def test_a_tree_gives_distant_groups_their_own_maps(method):
    sides = np.repeat([[1], [-1]], 6, axis=0)
    means = MEANS + 100 * sides
    X = draw(mixture(means + sides * BIAS))
    found = adapt(
        mixture(means), X, method=method, transform_type="bias", n_transforms=2
    )
    assert_allclose(found.means_, means + sides * BIAS, atol=0.06)


def test_map_weighs_the_prior_as_frames():
    model = GaussianMixture(1).fit([[-1.0], [1.0]])
    found = adapt(model, np.full((10, 1), 4.0), method="map", prior=30)
    assert_allclose(found.means_, [[1.0]])


@pytest.mark.like_cases(3)
@pytest.mark.parametrize("kind", STRUCTURES)
def test_constrained_scores_hold_the_jacobian(kind):
    model, (X, y) = classifier(kind), words(9)
    X = 2 * X @ FULL + BIAS
    matrix, bias, log_jacobian = feature_transform(model, X, y)
    assert log_jacobian == pytest.approx(np.log(np.linalg.det(matrix)))
    stored = pickle.dumps(adapt(model, X, y, method="cmllr"))
    assert b"skgm._" not in stored
    for new, old in zip(pickle.loads(stored).estimators_, model.estimators_):
        expected = old.score_samples(X @ matrix.T + bias) + 20 * log_jacobian
        assert_allclose(new.score_samples(X), expected)


@pytest.mark.like_cases(3)
@pytest.mark.parametrize("kind", STRUCTURES)
def test_supervision_raises_the_likelihood_and_spares_the_original(kind):
    def total(model):
        return sum(model.estimators_[k].score([x]) for x, k in zip(X, y))

    model = classifier(kind)
    before = pickle.dumps(model)
    for n in (1, 7):
        X, y = words(n)
        X[0, ::3, 1] = np.nan
        for method in METHODS:
            tree = {} if method == "map" else {"n_transforms": 3}
            adapted = adapt(model, X, y, method=method, max_iter=2, **tree)
            assert total(adapted) > total(model)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("method", METHODS)
def test_units_do_not_matter_and_a_weight_is_a_repeat(method):
    X, units = words(6)[0] + BIAS, np.array([1e-6, 1, 1e6, 3])
    plain = adapt(classifier(), X[[0, *range(6)]], method=method)
    weights = [2, 1, 1, 1, 1, 1]
    model = classifier(units=units)
    other = adapt(model, X * units, method=method, sample_weight=weights)
    for one, two in zip(plain.estimators_, other.estimators_):
        assert_allclose(one.means_, two.means_ / units, atol=1e-3)


@pytest.mark.parametrize("prior", [0, 20])
@pytest.mark.parametrize("method", METHODS)
def test_degenerate_data_give_a_finite_model(method, prior):
    X = words(6)[0]
    X[..., 0] = 5.0
    model = GaussianHMM(3, topology="left-right", end="last", tol=0.1).fit(X)
    for data in (X, X[:1, :1], np.zeros((1, 9, 4)), X * np.nan, X * 1e6):
        adapted = adapt(model, data, method=method, prior=prior)
        assert np.isfinite(adapted.score_samples(X)).all()


@pytest.mark.like_cases
@pytest.mark.parametrize("kind", ["diag", "full", "tied", "semi-tied", "factor"])
@pytest.mark.parametrize("method", METHODS)
def test_a_constant_column_decides_nothing(method, kind):
    def padded(X, level):
        return np.column_stack([X, np.full(len(X), level)])

    X, y = load_iris(return_X_y=True)
    density = GaussianMixture(2, covariance_type=kind, tol=0.01, random_state=0)
    model = GenerativeClassifier(density).fit(padded(X, 5.0), y)
    new, rows = 1.05 * X + 0.1, np.r_[:150, 100:150, 100:150, 100:150]
    tree = {} if method == "map" else {"n_transforms": 4, "prior": 5}
    for level in (5.0, 6.0):
        found = adapt(model, padded(new, level)[rows], y[rows], method=method, **tree)
        # A step of ten deviations in that column favours no class.
        one, two = (found.predict_proba(padded(new, level + s)) for s in (0, 0.01))
        assert_allclose(one, two, atol=1e-4)
        for each in found.estimators_:
            assert_allclose(each.means_[:, -1], level)


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_a_planted_transform_is_recovered_through_gaps(kind):
    model = mixture(kind=kind)
    X = (draw(model, 4000) - BIAS) @ np.linalg.inv(FULL).T
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    assert_allclose(feature_transform(model, X, **EXACT).matrix, FULL, atol=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_offsets_do_not_matter(method):
    X, y = load_iris(return_X_y=True)
    found = []
    for offset in (0, 1e8):
        model = GenerativeClassifier(GaussianMixture(1)).fit(X + offset, y)
        new = 1.05 * X + offset
        found.append(adapt(model, new, method=method).predict_proba(new))
    assert_allclose(*found, atol=1e-5)


@pytest.mark.parametrize("method", ["mllr", "cmllr"])
def test_a_pipeline_corrects_its_own_guesses(method):
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    X, new = rng.normal(y[:, None, None], size=(2, 90, 30, 1))
    new += 0.4
    pipe = make_pipeline(DeltaFeatures(1), GenerativeClassifier(GaussianHMM(1)))
    before = pickle.dumps(pipe.fit(X, y))
    assert adapt(pipe, new, method=method).score(new, y) > 0.95 > pipe.score(new, y)
    assert pickle.dumps(pipe) == before


def test_bad_arguments_are_named():
    model, (X, y) = classifier(), words(3)
    with pytest.raises(ValueError, match="variances=False"):
        adapt(model, X, method="cmllr", variances=False)
    with pytest.raises(ValueError, match=r"lacks: \[3\]"):
        adapt(model, X, y + 1)
    with pytest.raises(ValueError, match="n_blocks=3 does not divide"):
        adapt(model, X, transform_type="block")
    with pytest.raises(ValueError, match="no classes"):
        adapt(model.estimators_[0], X, y)
    with pytest.raises(TypeError, match="can be adapted"):
        adapt("model", X)
