import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import norm
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from skgm._data import Labels
from skgm._training import deal_folds, fingerprints
from skgm.datasets import load_japanese_vowels, load_sequences
from skgm.discriminant import GenerativeClassifier
from skgm.discriminant._calibration import calibrate
from skgm.discriminant._held_out import held_out_log_likelihoods
from skgm.kernels import AugmentedClassifier
from skgm.preprocessing import DeltaFeatures
from skgm.sequence import GaussianHMM

LEFT_RIGHT = GaussianHMM(3, topology="left-right", tol=1e-4)
BOTH = pytest.mark.parametrize(
    "model",
    [GenerativeClassifier(GaussianHMM(1)), AugmentedClassifier(GaussianHMM(1))],
    ids=["generative", "augmented"],
)


def shifted(sizes, shift, seed=0):
    y = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(y), 30, 3))
    return noise + shift * y[:, None, None], y


def labels_of(y):
    return Labels(np.unique(y), y, np.ones(len(y)))


@pytest.mark.parametrize(("rare", "common"), [(9, 5), (2, 3), (1, 9)])
def test_prior_does_not_overrule_a_rare_digit(shared_data, rare, common):
    data = load_sequences(shared_data / "fsdd_mfcc.npz")
    X, y, rng = data.data, data.target, np.random.default_rng(0)
    few, many = (rng.permutation(np.flatnonzero(y == k)) for k in (rare, common))
    train = np.r_[few[:10], many[:200]]
    base, recalls = GaussianHMM(5, topology="left-right"), []
    for scale in (1, "auto"):
        model = GenerativeClassifier(base, likelihood_scale=scale)
        model.fit(X[train], y[train])
        recalls.append(model.score(X[few[10:]], y[few[10:]]))
    assert recalls[1] > max(recalls[0] - 0.1, 0.5)
    assert model.score(X[many[200:]], y[many[200:]]) >= 0.98


@pytest.mark.parametrize("multi_class", ["joint", "pairwise"])
def test_augmented_classifier_finds_a_rare_class(multi_class):
    model = AugmentedClassifier(multi_class=multi_class).fit(*shifted([200, 10], 0.7))
    X, y = shifted([200, 200], 0.7, seed=1)
    assert model.predict(X)[y == 1].mean() > 0.8
    assert model.predict(X)[y == 0].mean() <= 0.02


@pytest.mark.parametrize(("n", "limit"), [(1, 2.0), (2, 1.8), (3, 1.3), (5, 0.8)])
def test_few_samples_claim_no_certainty(n, limit):
    X, y = load_japanese_vowels("train", return_X_y=True)
    first = np.arange(len(y)) % 30 < n
    model = GenerativeClassifier(LEFT_RIGHT).fit(X[first], y[first])
    X, y = load_japanese_vowels("test", return_X_y=True)
    probabilities = model.predict_proba(X)
    assert log_loss(y, probabilities) < limit  # A guess scores log(9) = 2.2.
    assert (probabilities.max(axis=1)[model.predict(X) != y] > 0.99).sum() <= 2


@BOTH
def test_without_signal_probabilities_follow_the_class_shares(model):
    model.fit(*shifted([300, 60], 0.0))
    rare = model.predict_proba(shifted([200], 0.0, seed=1)[0])[:, 1]
    assert rare.mean() == pytest.approx(1 / 6, abs=0.06)


@BOTH
@pytest.mark.parametrize(("weight", "factor"), [({1: 5}, 5), ("balanced", 3)])
def test_class_weight_multiplies_the_odds(model, weight, factor):
    X, y = shifted([45, 15], 0.15)
    plain, weighted = (
        clone(model).set_params(class_weight=each).fit(X, y) for each in (None, weight)
    )
    before, after = plain.predict_proba(X), weighted.predict_proba(X)
    assert_allclose(after[:, 1] / after[:, 0], factor * before[:, 1] / before[:, 0])
    assert_array_equal(weighted.predict(X), after.argmax(axis=1))


@BOTH
@pytest.mark.parametrize("weight", ["even", {2: 1.0}, {0: -1}])
def test_bad_class_weight_is_refused(model, weight):
    with pytest.raises(ValueError, match="class_weight"):
        clone(model).set_params(class_weight=weight).fit(*shifted([4, 4], 1))


def test_classes_of_one_size_keep_their_winner():
    X, y = shifted([8, 8, 8], 0.1)
    new = shifted([50, 50, 50], 0.1, seed=1)[0]
    raw = GenerativeClassifier(GaussianHMM(1), likelihood_scale=1).fit(X, y)
    model = GenerativeClassifier(GaussianHMM(1)).fit(X, y)
    assert_array_equal(model.predict(new), raw.predict(new))


@pytest.mark.parametrize("n", [1, 7])
def test_pipelines_are_calibrated_as_their_last_step_is(n):
    X, y = shifted([n, n, 2 * n - 1], 0.2)
    inside = GenerativeClassifier(make_pipeline(DeltaFeatures(1), LEFT_RIGHT))
    outside = make_pipeline(DeltaFeatures(1), GenerativeClassifier(LEFT_RIGHT))
    assert_allclose(
        inside.fit(X, y).predict_proba(X), outside.fit(X, y).predict_proba(X), atol=1e-3
    )


def test_repeated_frames_are_undone():
    rng, y = np.random.default_rng(0), np.arange(1200) % 2
    X = np.repeat(rng.normal(1.5 * y)[:, None, None], 20, axis=1)
    model = GenerativeClassifier(GaussianHMM(1)).fit(X[:200], y[:200])
    best = softmax([norm(mean).logpdf(X[200:, 0, 0]) for mean in (0, 1.5)], axis=0).T
    loss = log_loss(y[200:], model.predict_proba(X[200:]))
    assert loss < log_loss(y[200:], best) + 0.03


def test_folds_at_chance_leave_the_likelihoods_a_say():
    draws, y = np.random.default_rng(1).normal(size=(8, 20, 30, 4)), np.arange(20) % 2
    model = GenerativeClassifier(GaussianHMM(1))
    assert 0.01 < min(model.fit(X, y).likelihood_scale_ for X in draws) < 0.5


def test_one_outlier_does_not_hand_the_decision_to_the_priors():
    rng, y = np.random.default_rng(0), (np.arange(90) % 3 == 0) * 1
    X = rng.normal(y[:, None], size=(90, 20))
    X[1, 5] = 1e4
    scores = np.column_stack([norm(mean).logpdf(X).sum(axis=1) for mean in (0, 1)])
    logits = calibrate(scores, labels_of(y), likelihoods=True).logits(scores)
    assert np.median(softmax(logits, axis=1)[np.arange(90), y]) > 0.95


def test_margins_recover_the_true_scale_and_offset():
    rng, y = np.random.default_rng(0), (np.arange(20_000) % 10 == 0) * 1
    x = rng.normal(2 * y)
    # The log odds are 2 x - 2 - log(9).
    fitted = calibrate(np.column_stack([0 * x, x / 5]), labels_of(y))
    assert fitted.scale == pytest.approx(10, rel=0.05)
    assert np.diff(fitted.intercept)[0] == pytest.approx(-2 - np.log(9), abs=0.15)


def test_held_out_scores_are_those_of_a_refit():
    X, y = shifted([5, 5], 1.0)
    base = GaussianHMM(1, variance_floor=0)
    models = GenerativeClassifier(base, likelihood_scale=1).fit(X, y).estimators_
    data = base._pack(X, reset=True)
    scores, scored = held_out_log_likelihoods(models, data, y, np.zeros(2), None)
    assert_array_equal(scored, range(10))
    for i in range(10):
        rest = X[(y == y[i]) & (np.arange(10) != i)].reshape(-1, 3)
        expected = norm(rest.mean(axis=0), rest.std(axis=0)).logpdf(X[i]).sum()
        assert scores[i, y[i]] == pytest.approx(expected)


def test_folds_are_even_keep_copies_together_and_ignore_order_and_units():
    X, y = shifted([40, 7, 1], 0.0)
    X[:, [0, 7, 14, 21, 29]] = 0
    X, y = np.concatenate([X, X[::5]]), np.r_[y, y[::5]]

    def deal(X, y):
        return deal_folds(fingerprints(GaussianHMM()._pack(X, reset=True)), y, 3, 12)

    folds = deal(X, y)
    assert np.bincount(folds[:40] + 1).tolist() == [28, 4, 4, 4]
    assert np.bincount(folds[40:47]).tolist() == [3, 2, 2]
    assert folds[47] == -1
    assert_array_equal(folds[48:], folds[:48:5])
    assert_array_equal(deal(3 * X[::-1] + 7, y[::-1]), folds[::-1])
