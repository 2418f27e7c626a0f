import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit, softmax
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture as SklearnMixture
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skgm.discriminant import GenerativeClassifier
from skgm.mixture import GaussianMixture
from skgm.preprocessing import DeltaFeatures
from skgm.sequence import GaussianHMM


def ramps(n=12):
    rng = np.random.default_rng(0)
    y = np.arange(n) % 3
    lengths = rng.integers(10, 20, n)
    X = [
        rng.normal(size=(t, 2)) + np.linspace(0, k, t)[:, None]
        for t, k in zip(lengths, y)
    ]
    return X, y


@pytest.mark.parametrize("priors", [None, [0.2, 0.1, 0.7]])
def test_diagonal_gaussians_are_naive_bayes(priors):
    X, y = load_iris(return_X_y=True)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    expected = GaussianNB(priors=priors, var_smoothing=0).fit(X, y, weights)
    model = GenerativeClassifier(GaussianMixture(covariance_type="diag"), priors=priors)
    assert_allclose(
        model.fit(X, y, weights).predict_log_proba(X),
        expected.predict_log_proba(X),
        atol=1e-9,
    )


@pytest.mark.parametrize(
    "base",
    [
        GaussianHMM(2, tol=1e-4, random_state=0),
        make_pipeline(DeltaFeatures(1), GaussianHMM(2, topology="left-right")),
        KernelDensity(),
        SklearnMixture(),
    ],
)
def test_follows_bayes_rule(base):
    X, y = ramps(13)
    if isinstance(base, KernelDensity | SklearnMixture):
        X = [x[-1] for x in X]
    members = [[x for x, label in zip(X, y) if label == k] for k in range(3)]
    scores = np.transpose([clone(base).fit(part).score_samples(X) for part in members])
    expected = softmax(scores + np.log([5, 4, 4]), axis=1)
    model = GenerativeClassifier(base, likelihood_scale=1, n_jobs=2).fit(X, y)
    assert_allclose(model.predict_proba(X), expected, atol=1e-10)
    moderate = expected < 0.999
    assert_allclose(
        model.decision_function(X)[moderate], logit(expected[moderate]), atol=1e-6
    )


def test_odds_do_not_saturate():
    X = np.array([[-1.0], [1], [9], [11], [19], [21]])
    model = GenerativeClassifier(GaussianMixture()).fit(X, [0, 0, 1, 1, 2, 2])
    assert_allclose(model.decision_function([[0.0]]), [[50, -50, -200]])
    assert_allclose(model.fit(X[:4], [0, 0, 1, 1]).decision_function([[0.0]]), [-50])


def test_sequence_too_short_for_the_chain_still_gets_its_class():
    X, y = ramps()
    X = [x + 20 * k for x, k in zip(X, y)]
    model = GenerativeClassifier(GaussianHMM(5, topology="left-right", end="last"))
    model.fit([*X, X[0][:1], X[1][:2]], [*y, 0, 1])
    assert np.isneginf(model.estimators_[0].score_samples([X[0][:2]]))
    assert_array_equal(model.predict([x[:1] for x in X]), y)


def test_impossible_samples_get_finite_scores():
    model = GenerativeClassifier(KernelDensity(kernel="tophat"))
    model.fit([[0.0], [0.1], [0.2], [5.0]], [0, 0, 0, 1])
    assert_allclose(model.predict_proba([[99.0], [5.0]]), [[0.75, 0.25], [0, 1]])
    assert np.isfinite(model.decision_function([[99.0], [5.0]])).all()


@pytest.mark.parametrize("covariance_type", ["diag", "full"])
def test_feature_constant_in_one_class_keeps_its_units(covariance_type):
    X, y = load_iris(return_X_y=True)
    X[y == 1, 0] = 6.0
    model = GenerativeClassifier(GaussianMixture(covariance_type=covariance_type))
    expected = model.fit(X, y).predict_log_proba(X)
    assert_allclose(
        model.fit(X * 1e-5, y).predict_log_proba(X * 1e-5),
        expected,
        rtol=1e-6,
        atol=1e-6,
    )


def test_error_gives_the_place_in_the_callers_data():
    X, y = ramps()
    X[7][3, 1] = np.inf
    with pytest.raises(ValueError, match=r"Sequence 7 .* infinity"):
        GenerativeClassifier(GaussianHMM()).fit(X, y)


def test_refusals():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="sample_weight"):
        GenerativeClassifier(SklearnMixture()).fit(X, y, np.ones(len(y)))
    with pytest.raises(TypeError, match="score_samples"):
        GenerativeClassifier(SVC()).fit(X, y)
    with pytest.raises(ValueError, match="priors"):
        GenerativeClassifier(GaussianMixture(), priors=[0.5, 0.5]).fit(X, y)
    with pytest.raises(ValueError, match="150 and 149"):
        GenerativeClassifier(GaussianMixture()).fit(X, y[1:])
