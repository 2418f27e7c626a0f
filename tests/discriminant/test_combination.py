import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skgm.datasets import load_japanese_vowels
from skgm.discriminant import ClassifierCombination, GenerativeClassifier
from skgm.sequence import GaussianHMM

X, y = (part[25:] for part in load_iris(return_X_y=True))


def on(columns, classifier):
    return make_pipeline(make_column_transformer(("passthrough", columns)), classifier)


def test_product_of_disjoint_views_is_naive_bayes():
    members = [
        ("a", on([0], GaussianNB(var_smoothing=0))),
        ("b", on([1, 2, 3], GaussianNB(var_smoothing=0, priors=[0.8, 0.1, 0.1]))),
    ]
    found = ClassifierCombination(members).fit(X, y).predict_log_proba(X)
    assert_allclose(
        found, GaussianNB(var_smoothing=0).fit(X, y).predict_log_proba(X), atol=1e-9
    )


def test_sum_weights_maximise_the_held_out_likelihood():
    members = [("a", on([2], GaussianNB())), ("b", on([3], GaussianNB()))]
    a, b = (
        cross_val_predict(m, X, y, method="predict_proba")[np.arange(len(y)), y]
        for _, m in members
    )
    best = minimize_scalar(
        lambda w: -np.log(w * a + (1 - w) * b).sum() - np.log(w * (1 - w)) / 2,
        bounds=(0, 1),
    ).x
    model = ClassifierCombination(members, rule="sum").fit(X, y)
    assert_allclose(model.weights_, [best, 1 - best], atol=2e-3)
    each = [member.predict_proba(X) for member in model.estimators_]
    assert_allclose(
        model.predict_proba(X), np.tensordot(model.weights_, each, 1), atol=1e-12
    )


def test_noisy_class_of_hard_votes_counts_confusions():
    members = [("a", on([0], SVC())), ("b", on([1], SVC()))]
    model = ClassifierCombination(members, rule="noisy-class").fit(X, y)
    joint = np.bincount(y) * np.ones((len(y), 1))
    for (_, member), found in zip(members, model.confusions_):
        counts = confusion_matrix(y, cross_val_predict(member, X, y)) + 1 / 3
        expected = counts / counts.sum(axis=1, keepdims=True)
        assert_allclose(found, expected, atol=1e-9)
        joint *= expected.T[member.fit(X, y).predict(X)]
    assert_allclose(
        model.predict_proba(X), joint / joint.sum(axis=1, keepdims=True), atol=1e-9
    )


class Shifted(GaussianNB):
    def predict_log_proba(self, X):
        return np.roll(super().predict_log_proba(X), 1, axis=1)


def test_noisy_class_undoes_a_systematic_error():
    members = [("wrong", Shifted())]
    assert ClassifierCombination(members).fit(X, y).score(X, y) < 0.1
    assert (
        ClassifierCombination(members, rule="noisy-class").fit(X, y).score(X, y) > 0.9
    )


def test_grid_search_on_sequences_reaches_rules_and_members():
    sequences, speakers = load_japanese_vowels("train", return_X_y=True)
    members = [(n, GenerativeClassifier(GaussianHMM(1))) for n in "ab"]
    grid = {
        "rule": ["product", "sum", "noisy-class"],
        "a__estimator__covariance_type": ["spherical"],
    }
    search = GridSearchCV(
        ClassifierCombination(members, cv=2), grid, cv=2, error_score="raise"
    )
    search.fit(sequences[:90], speakers[:90].astype(str))
    assert search.cv_results_["mean_test_score"].min() > 0.85
    assert search.best_estimator_.estimators_[0].estimators_[0].covariances_.shape == (
        1,
    )


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("rule", ["sum", "noisy-class"])
def test_class_with_one_member(rule):
    model = ClassifierCombination([("a", GaussianNB())], rule=rule).fit(
        X, np.append(y[:-1], 9)
    )
    assert np.isfinite(model.predict_log_proba(X)).all()
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(
    ("members", "match"),
    [
        ([], "estimators"),
        ([("a", GaussianNB())] * 2, "distinct"),
        ([("cv", GaussianNB())], "'cv'"),
        ([("svm", SVC())], "'svm'"),
    ],
)
def test_bad_members_are_named(members, match):
    with pytest.raises((TypeError, ValueError), match=match):
        ClassifierCombination(members).fit(X, y)
