import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn import mixture

from skgm.mixture import GaussianMixture
from tests import reference

covariances = pytest.mark.parametrize("kind", reference.COVARIANCE_TYPES)


def make(kind, n_features=3):
    rng = np.random.default_rng(0)
    arrays = reference.random_gaussians(rng, (3, n_features), kind)
    arrays["weights"] = np.array([0.2, 0.3, 0.5])
    return GaussianMixture.from_params(covariance_type=kind, **arrays), arrays


@covariances
@pytest.mark.parametrize("n_features", [1, 3, 20])
def test_equals_scikit_learn(kind, n_features):
    model, arrays = make(kind, n_features)
    X, _ = model.sample(500, random_state=0)
    invert = np.linalg.inv if kind in ("full", "tied") else np.reciprocal
    peer = mixture.GaussianMixture(
        3,
        covariance_type=kind,
        reg_covar=0,
        max_iter=3,
        tol=0,
        weights_init=arrays["weights"],
        means_init=arrays["means"],
        precisions_init=invert(arrays["covariances"]),
        random_state=0,
    ).fit(X)
    model.set_params(init=arrays, max_iter=3, tol=0, variance_floor=0).fit(X)
    for name in ("weights_", "means_", "covariances_"):
        assert_allclose(getattr(model, name), getattr(peer, name), atol=1e-9)
    for name in ("score_samples", "predict_proba", "predict", "aic", "bic"):
        assert_allclose(getattr(model, name)(X), getattr(peer, name)(X), atol=1e-8)


@covariances
def test_missing_entries_are_marginalised(kind):
    model, arrays = make(kind)
    X, _ = model.sample(60, random_state=0)
    X[np.random.default_rng(0).random(X.shape) < 0.3] = X[0] = np.nan
    scores = reference.component_scores(model, X)[..., 0]
    assert_allclose(model.score_samples(X), logsumexp(scores, axis=1), atol=1e-10)
    assert_allclose(model.decode(X)[0], scores.max(axis=1), atol=1e-10)
    expected = reference.gaussian_step(model, X, softmax(scores, axis=1))
    model.set_params(init=arrays, max_iter=1).fit(X)
    for name, value in expected.items():
        assert_allclose(getattr(model, f"{name}_"), value, atol=1e-9)


@covariances
def test_recovers_what_it_sampled_from(kind):
    truth, _ = make(kind)
    truth.means_[:, 0] = [0, 6, 12]
    X, components = truth.sample(20_000, random_state=0)
    assert_allclose(np.bincount(components) / len(X), truth.weights_, atol=0.01)
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    order = np.argsort(model.means_[:, 0])
    assert_allclose(model.means_[order], truth.means_, atol=0.1)
    matrices = reference.dense_covariances(model)[order]
    assert_allclose(matrices, reference.dense_covariances(truth), 0.1, 0.1)


def test_starved_component_is_split_anew():
    start = {"means": [[2.0], [1000.0]], "covariances": [[[1.0]], [[1.0]]]}
    model = GaussianMixture(2, init=start).fit(reference.two_levels(1))
    assert_allclose(np.sort(model.means_[:, 0]), [0, 4], atol=0.3)


@covariances
def test_more_components_than_distinct_rows(kind):
    X = np.repeat([[0.0, 1.0], [2.0, 5.0]], 5, axis=0)
    model = GaussianMixture(4, covariance_type=kind, random_state=0).fit(X)
    assert np.isfinite(model.score_samples(X + 1)).all()
    assert_array_equal(np.diff(model.predict(X)) != 0, np.arange(9) == 4)


@pytest.mark.parametrize("seed", range(3))
def test_finds_two_groups_among_noise_columns(seed):
    X = np.random.default_rng(seed).normal(size=(200, 30))
    X[:, 3] += 4 * reference.LEVELS
    model = GaussianMixture(2, covariance_type="diag", random_state=seed)
    assert reference.agreement(model.fit_predict(X)) > 0.9


@pytest.mark.parametrize("layout", ["C", "F"])
def test_an_edit_in_place_is_noticed(layout):
    model, arrays = make("full")
    X, _ = model.sample(20, random_state=0)
    model.means_ = np.array(model.means_, order=layout)
    model.covariances_ = np.array(model.covariances_, order=layout)
    before = model.score(X)
    model.covariances_[-1, -1, -1] *= 2
    arrays["covariances"] = model.covariances_.copy()
    assert model.score(X) == GaussianMixture.from_params(**arrays).score(X) != before
