import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax
from scipy.stats import norm
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KernelDensity

from skgm.datasets import load_japanese_vowels
from skgm.discriminant import MMI, GenerativeClassifier
from skgm.kernels import GenerativeScoreSpace
from skgm.mixture import GaussianMixture
from skgm.sequence import GMMHMM, CategoricalHMM, GaussianHMM
from tests.reference import ALL_COVARIANCE_TYPES


def overlapping(n=40, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    lengths = rng.integers(8, 16, n)
    return [rng.standard_t(5, (t, 3)) + 0.3 * k for t, k in zip(lengths, y)], y


def objective(model, X, y, scale):
    scores = np.transpose([each.score_samples(X) for each in model.estimators_])
    return log_softmax(scale * scores + np.log(model.priors_), axis=1)[
        np.arange(len(y)), y
    ].mean()


def test_one_step_equals_the_textbook_formulas():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    x = rng.exponential(size=200) + y
    settings = MMI(acoustic_scale=0.5, smoothing=3, i_smoothing=7, max_iter=1)
    model = GenerativeClassifier(GaussianMixture(), criterion=settings).fit(
        x[:, None], y
    )
    starts = [(x[y == k].mean(), x[y == k].std()) for k in (0, 1)]
    posteriors = softmax([0.5 * norm(*start).logpdf(x) for start in starts], axis=0)
    for k, (mean, std) in enumerate(starts):
        weights, constant = (y == k) * 1.07 - posteriors[k], 3 * posteriors[k].sum()
        total = weights.sum() + constant
        new_mean = (weights @ x + constant * mean) / total
        square = (weights @ x**2 + constant * (std**2 + mean**2)) / total
        assert_allclose(model.estimators_[k].means_.item(), new_mean)
        assert_allclose(model.estimators_[k].covariances_.item(), square - new_mean**2)


@pytest.mark.like_cases
@pytest.mark.parametrize("smoothing", [2, 1e-3])
@pytest.mark.parametrize("covariance_type", ALL_COVARIANCE_TYPES)
def test_objective_rises_even_with_reckless_steps(covariance_type, smoothing):
    X, y = overlapping()
    X[0][1, 1] = np.nan
    base = GMMHMM(
        2, 2, topology="left-right", covariance_type=covariance_type, max_iter=3
    )
    settings = MMI(acoustic_scale=0.2, smoothing=smoothing, max_iter=4)
    plain = GenerativeClassifier(base, likelihood_scale=1).fit(X, y)
    model = GenerativeClassifier(base, criterion=settings, likelihood_scale=1).fit(X, y)
    assert_allclose(
        model.history_[[0, -1]], [objective(m, X, y, 0.2) for m in (plain, model)]
    )
    assert (np.diff(model.history_) >= 0).all()
    assert model.history_[-1] > 0.95 * model.history_[0]


def test_discrete_models():
    X, y = overlapping()
    X = [np.digitize(x[:, 0], [-1, 0, 1]) for x in X]
    base = CategoricalHMM(3, topology="left-right")
    model = GenerativeClassifier(base, criterion=MMI(acoustic_scale=1)).fit(X, y)
    assert_allclose(model.history_[-1], objective(model, X, y, 1))
    assert model.history_[-1] > model.history_[0] + 0.01
    assert np.isfinite(model.predict_log_proba([np.array([9, 0])])).all()


def test_frozen_parameters_and_floors_hold():
    X, y = overlapping()
    base = GaussianHMM(1, frozen="means", variance_floor=0.99)
    plain = GenerativeClassifier(base).fit(X, y)
    model = GenerativeClassifier(base, criterion="mmi").fit(X, y)
    for k, (before, after) in enumerate(zip(plain.estimators_, model.estimators_)):
        assert_array_equal(after.means_, before.means_)
        assert (
            after.covariances_ >= 0.98999 * np.concatenate(X[k::2]).var(axis=0)
        ).all()
        assert (after.covariances_ != before.covariances_).any()


def test_score_space_gets_the_same_models():
    X, y = overlapping()
    base = GaussianHMM(2, topology="left-right")
    space = GenerativeScoreSpace(base, criterion="mmi").fit(X, y)
    expected = GenerativeClassifier(base, criterion="mmi").fit(X, y)
    assert_allclose(space.estimators_[1].means_, expected.estimators_[1].means_)


def test_constant_padding_does_not_turn_mmi_against_us():
    X, y = load_japanese_vowels("train", return_X_y=True)
    rng = np.random.default_rng(0)
    X = [np.vstack([x, np.zeros((rng.integers(3, 11), 12))]) for x in X]
    base = GaussianHMM(6, topology="left-right")
    ml, mmi = (
        GenerativeClassifier(base, criterion=c, likelihood_scale=1)
        .fit(X[::2], y[::2])
        .score(X[1::2], y[1::2])
        for c in ("ml", "mmi")
    )
    assert mmi >= ml


@pytest.mark.parametrize(
    ("base", "criterion", "match"),
    [
        (KernelDensity(), "mmi", "criterion"),
        (GaussianMixture(), MMI(smoothing=0), "smoothing"),
        (GaussianMixture(), MMI(acoustic_scale=-1), "acoustic_scale"),
    ],
)
def test_refusals(base, criterion, match):
    with pytest.raises(ValueError, match=match):
        GenerativeClassifier(base, criterion=criterion).fit([[0.0], [1.0]], [0, 1])


def test_frozen_estimator_is_refused():
    X = np.arange(8.0)[:, None]
    model = GenerativeClassifier(FrozenEstimator(GaussianMixture(1).fit(X)))
    with pytest.raises(TypeError, match="cannot be a FrozenEstimator"):
        model.fit(X, np.arange(8) % 2)
