import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skgm.datasets import load_japanese_vowels
from skgm.kernels import AugmentedClassifier, GenerativeScoreSpace, _svm
from skgm.mixture import GaussianMixture
from skgm.sequence import GaussianHMM

BASE = GaussianHMM(3, topology="left-right", end="last")


@pytest.fixture(scope="module")
def vowels():
    X, y = load_japanese_vowels("train", return_X_y=True)
    return X[::2], y[::2], X[1::2], y[1::2]


def test_joint_equals_the_pipeline(vowels):
    X, y, new, _ = vowels
    svm = OneVsRestClassifier(SVC(kernel="linear", C=3))
    expected = make_pipeline(GenerativeScoreSpace(BASE), svm).fit(X, y)
    found = AugmentedClassifier(BASE, C=3).fit(X, y)
    assert_allclose(
        found.decision_function(new), expected.decision_function(new), atol=2e-3
    )


def test_pairwise_is_an_svm_in_the_binary_space(vowels):
    X, y, new, _ = vowels
    X, y = X[y <= 2], y[y <= 2]
    space = GenerativeScoreSpace(
        BASE, metric="identity", signed_sqrt=False, normalize=False
    )
    space.fit(X, y)

    def binary(sequences):
        rows = space.transform(sequences)
        return np.column_stack([rows[:, 0] - rows[:, 1], rows[:, 2:38], -rows[:, 38:]])

    length = np.sqrt(binary(X).var(axis=0).sum())
    svm = SVC(kernel="linear", C=10).fit(binary(X) / length, y)
    found = AugmentedClassifier(BASE, multi_class="pairwise", metric="identity").fit(
        X, y
    )
    expected = svm.decision_function(binary(new) / length)
    assert_allclose(found.decision_function(new), expected, atol=5e-3)


@pytest.mark.parametrize("multi_class", ["joint", "pairwise"])
def test_tells_speakers_apart_and_copes_with_short_input(vowels, multi_class):
    X, y, new, truth = vowels
    X, y = [*X, X[0][:1], X[1][:2]], [*y, y[0], y[1]]
    model = AugmentedClassifier(multi_class=multi_class).fit(X, y)
    assert model.score(new, truth) > 0.93
    assert np.isfinite(model.decision_function([new[0][:1], new[0][:2]])).all()


def test_many_samples_need_no_gram_matrix(vowels, monkeypatch):
    X, y, new, _ = vowels
    expected = AugmentedClassifier(BASE).fit(X, y).decision_function(new)
    monkeypatch.setattr(_svm, "_MAX_GRAM_ROWS", 10)
    monkeypatch.delattr(_svm, "SVC")
    found = AugmentedClassifier(BASE).fit(X, y).decision_function(new)
    # liblinear penalises the intercept too, so the two differ slightly.
    assert abs(found - expected).mean() < 0.05


def test_default_model_follows_the_data():
    rng = np.random.default_rng(0)
    for shape, n_states, order in [
        ((6, 2, 30), 2, 0),
        ((6, 16, 12), 5, 1),
        ((6, 400, 1), 10, 2),
    ]:
        model = AugmentedClassifier().fit(
            list(rng.normal(size=shape)), np.arange(6) % 2
        )
        means = model.score_space_.estimators_[0].means_
        assert (len(means), means.shape[2]) == (n_states, shape[2] * (order + 1))
        assert model.n_features_in_ == shape[2]


def test_zero_weight_removes_a_sample(vowels):
    X, y, new, _ = vowels
    kept = y != 3
    weighted = AugmentedClassifier().fit(X, y, sample_weight=kept * 1.0)
    removed = AugmentedClassifier().fit(X[kept], y[kept])
    assert_array_equal(weighted.classes_, removed.classes_)
    assert_allclose(
        weighted.decision_function(new), removed.decision_function(new), atol=2e-3
    )


def test_takes_tables_through_a_mixture():
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = X[:, 0] * X[:, 1] > 0
    model = AugmentedClassifier(GaussianMixture(2, random_state=0)).fit(
        X[:300], y[:300]
    )
    assert model.score(X[300:], y[300:]) > 0.9


@pytest.mark.parametrize(
    "params",
    [{"C": 0}, {"multi_class": "ovr"}, {"deltas": "yes"}, {"estimator": "hmm"}],
)
def test_bad_parameter_is_named(vowels, params):
    with pytest.raises((TypeError, ValueError), match=next(iter(params))):
        AugmentedClassifier(**params).fit(*vowels[:2])


def test_pairwise_takes_models_of_different_sizes(vowels):
    X, y = vowels[:2]
    X = [np.insert(x, 0, x[:, 0] ** 2 * (k > 1), axis=1) for x, k in zip(X, y)]
    base = GaussianHMM(1, covariance_type="directed", variance_floor=0.1)
    model = AugmentedClassifier(base, multi_class="pairwise", wrt="covariances")
    assert model.fit(X, y).score(X, y) > 0.95
    assert len(set(np.diff(model.score_space_.bounds_))) > 1
