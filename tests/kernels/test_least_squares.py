"""The default classifier and the regressor."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from skgm.datasets import load_japanese_vowels
from skgm.kernels import (
    AugmentedClassifier,
    AugmentedRegressor,
    GenerativeScoreSpace,
    WindowScoreSpace,
    _ridge,
)
from skgm.preprocessing import DeltaFeatures
from skgm.sequence import GaussianHMM
from tests.kernels.test_windows import tones, walks

SMALL = WindowScoreSpace(4, dilations=[1, 2], extremes=False)
RATES, CLASSES = np.resize([0.3, 0.36, 0.45], 36), np.arange(36) % 3


@pytest.fixture(scope="module")
def fitted():
    return AugmentedClassifier().fit(tones(RATES), CLASSES)


def test_leave_one_out_equals_refitting():
    rng = np.random.default_rng(0)
    rows, targets, penalties = *rng.normal(size=(2, 12, 20)), rng.uniform(1, 3, 12)
    left_out, extended = np.array([7, 2]), np.column_stack([rows, np.ones(12)])
    found = _ridge.solve(rows @ rows.T, targets, penalties, left_out)[1]
    for i, outputs in zip(left_out, found):
        rest = np.arange(12) != i
        ridge = Ridge(0.5, fit_intercept=False)
        ridge.fit(extended[rest], targets[rest], penalties[rest])
        assert_allclose(outputs, ridge.predict(extended[[i]])[0])


def test_fitted_space_takes_raw_frames_and_matches_coef(fitted):
    X, space = tones(RATES, seed=1), fitted.score_space_
    vectors = space.transform(X)
    margins = vectors @ fitted.coef_.T + fitted.intercept_
    assert_allclose(margins, fitted.decision_function(X), atol=1e-9)
    assert_array_equal(margins.argmax(axis=1), CLASSES)
    assert len(space.get_feature_names_out()) == vectors.shape[1]
    assert_allclose(space.gram(X[:2], X), vectors[:2] @ vectors.T, atol=1e-9)
    with_deltas = fitted.deltas_.transform(X)
    assert_allclose(space.transform(with_deltas), vectors, atol=1e-9)
    with pytest.raises(ValueError, match="features"):
        fitted.predict(with_deltas)


def test_space_equals_its_steps_made_by_hand():
    X, y, base = walks([12] * 9), np.arange(9) % 3, GaussianHMM(1)
    halves = DeltaFeatures(1).transform([(x[::2] + x[1::2]) / 2 for x in X])
    expected = GenerativeScoreSpace(base).fit_transform(halves, y)
    space = GenerativeScoreSpace(base, stride=2, deltas=1, windows=SMALL)
    expected = np.hstack([expected, SMALL.fit_transform(X)])
    assert_allclose(space.fit_transform(X, y), expected, atol=1e-7)


def test_only_so_many_models_give_columns():
    space = GenerativeScoreSpace(GaussianHMM(1), max_models=2)
    assert space.fit_transform(walks([9] * 8), np.arange(8) % 4).shape == (8, 6)
    assert_array_equal(space.bounds_, [2, 2, 4, 4, 6])
    assert space.get_feature_names_out()[2] == "1_means_0_x0"


def test_passing_back_the_chosen_model_changes_nothing(fitted):
    X = tones(RATES)
    again = AugmentedClassifier(fitted.score_space_.estimator).fit(X, CLASSES)
    assert_array_equal(again.decision_function(X), fitted.decision_function(X))


@pytest.mark.parametrize("prefix", ["", "estimator__"])
def test_grid_reaches_the_default_models_and_windows(prefix):
    grid = {f"{prefix}n_states": [3], f"{prefix}n_mix": [2], "windows__n_taps": [5]}
    search = GridSearchCV(AugmentedClassifier(), grid, cv=2, error_score="raise")
    space = search.fit(tones(RATES), CLASSES).best_estimator_.score_space_
    assert space.estimators_[0].means_.shape == (3, 2, 3)
    assert space.windows_.n_taps == 5


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimator__tol": 1}, "needs an estimator"),
        ({"estimator": GaussianHMM(), "n_states": 3}, "estimator__n_states"),
        ({"windows": True, "multi_class": "pairwise"}, "windows needs"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        AugmentedClassifier().set_params(**params).fit(walks([9] * 4), [0, 1, 0, 1])


def test_plain_pooling_wins_where_a_motif_may_lie_anywhere():
    rng, y = np.random.default_rng(0), np.arange(140) % 2
    X = rng.normal(size=(140, 120, 1))
    for x in X[1::2]:
        start = rng.integers(100)
        x[start : start + 20, 0] += 3 * np.sin(np.arange(20))
    model = AugmentedClassifier().fit(X[:40], y[:40])
    assert model.score(X[40:], y[40:]) > 0.95
    assert model.score_space_.windows_.shares_.reshape(2, -1)[0].sum() > 0.8


def test_copies_do_not_vouch_for_each_other():
    X = np.random.default_rng(0).normal(size=(100, 20, 2))
    y = np.arange(100) % 2
    model = AugmentedClassifier().fit(np.tile(X[:40], (2, 1, 1)), np.tile(y[:40], 2))
    assert model.predict_proba(X[40:]).max(axis=1).mean() < 0.75


def test_shards_keep_the_accuracy_and_a_rare_class(monkeypatch):
    monkeypatch.setattr(_ridge, "_SHARD", 120)
    monkeypatch.setattr(_ridge, "MOST_SEQUENCES", 90)
    rng = np.random.default_rng(0)
    y, truth = np.repeat([0, 1, 2], [300, 300, 8]), np.arange(300) % 3
    X, new = (
        rng.normal(np.eye(3)[codes, None], size=(len(codes), 12, 3))
        for codes in (y, truth)
    )
    model = AugmentedClassifier(windows=SMALL).fit(X, y)
    right = model.predict(new) == truth
    assert right[truth < 2].mean() > 0.96
    assert right[truth == 2].mean() > 0.75
    assert model.predict_proba(new).max(axis=1).mean() == pytest.approx(
        right.mean(), abs=0.08
    )


def test_learned_posteriors_join_the_windows():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = pd.DataFrame({"frames": walks([10] * 200), "ratio": rng.normal(4 * y - 2)})
    model = AugmentedClassifier(windows=SMALL, log_posteriors="ratio")
    assert model.fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.9


def test_regressor_finds_a_rate_in_any_units():
    rates = np.random.default_rng(0).uniform(0.3, 0.9, 90)
    X = tones(rates)
    found = AugmentedRegressor().fit(X[:60], rates[:60]).predict(X[60:])
    assert np.sqrt(np.mean((found - rates[60:]) ** 2)) < 0.02
    moved = AugmentedRegressor().fit(X[:60], 1e60 * rates[:60] + 1e63).predict(X[60:])
    assert_allclose((moved - 1e63) / 1e60, found, atol=1e-4)


def test_regressor_does_not_chase_noise():
    X, y = walks([30] * 160), np.random.default_rng(1).normal(size=160)
    assert AugmentedRegressor().fit(X[:80], y[:80]).predict(X[80:]).std() < 0.25


@pytest.mark.parametrize(("n", "limit"), [(1, 1.8), (2, 1.2), (5, 0.5)])
def test_few_samples_give_sensible_probabilities(n, limit):
    X, y = load_japanese_vowels("train", return_X_y=True)
    first = np.arange(len(y)) % 30 < n
    model = AugmentedClassifier().fit(X[first], y[first])
    assert log_loss(y[~first], model.predict_proba(X[~first])) < limit  # A guess: 2.2.


def test_many_shards_of_clean_targets_stay_near_the_exact_fit(monkeypatch):
    rates = np.random.default_rng(0).uniform(0.3, 0.9, 500)
    X, model = tones(rates, lengths=(40, 41)), AugmentedRegressor(windows=SMALL)
    exact = 1 - model.fit(X[:400], rates[:400]).score(X[400:], rates[400:])
    monkeypatch.setattr(_ridge, "_SHARD", 25)
    monkeypatch.setattr(_ridge, "MOST_SEQUENCES", 100)
    sharded = 1 - model.fit(X[:400], rates[:400]).score(X[400:], rates[400:])
    assert sharded < 2 * exact
