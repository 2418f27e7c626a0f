"""The model behind the boundary, probabilities, maximum margin and side information."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_val_predict

from skgm._data import check_labels
from skgm.datasets import load_japanese_vowels
from skgm.emissions import Gamma, Gaussian, GaussianPool, Regression
from skgm.kernels import (
    AugmentedClassifier,
    AugmentedDensity,
    FisherScoreSpace,
    _max_margin,
    _svm,
)
from skgm.kernels._boundaries import Problem
from skgm.mixture import GaussianMixture
from skgm.sequence import HMM, GaussianHMM

BASE = GaussianHMM(2, topology="left-right")
PAIRWISE = {"multi_class": "pairwise"}
VARIABLE = PAIRWISE | {"margin": "variable"}
MODES = pytest.mark.parametrize("mode", [{}, PAIRWISE, VARIABLE], ids=str)


def overlapping(n_samples, n_classes, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n_samples) % n_classes
    X = []
    for k, length in zip(y, rng.integers(6, 12, n_samples)):
        step = 3.0 * (np.arange(length) >= length // 2)[:, None]
        level = np.array([np.cos(2 * k), np.sin(2 * k)]) + 0.6 * rng.normal(size=2)
        X.append((level + step + rng.normal(size=(length, 2))) @ [[1, 3], [0, 10]])
    return X, y


@pytest.mark.like_cases(3)
@pytest.mark.parametrize(
    ("structure", "options"),
    [
        ("diag", {}),
        ("diag", {"metric": "diagonal", "wrt": ["means", "variances", "transmat"]}),
        ("diag", {"metric": "identity", "margin": "variable"}),
        ("full", {"wrt": ["means", "covariances"], "margin": "variable"}),
        ("tied", {"wrt": ["means", "covariances"], "margin": "variable"}),
        ("diag", {"metric": "block", "selection": 9, "margin": "variable"}),
        ("semi-tied", {"margin": "variable"}),
    ],
)
def test_alpha_gives_the_densities_behind_the_boundary(structure, options):
    X, y = overlapping(90, 3)
    base = GaussianHMM(2, topology="left-right", covariance_type=structure)
    model = AugmentedClassifier(base, C=1, **PAIRWISE, **options).fit(X, y)
    ratios, lengths = model.log_posterior_ratio(X), [len(x) for x in X]
    for pair, classes in enumerate([(0, 1), (0, 2), (1, 2)]):
        scores = []
        for k, alpha in zip(classes, model.alpha_[pair]):
            # Not every alpha from an SVM is valid, but its scores are defined.
            density = AugmentedDensity.from_params(
                model.score_space_.estimators_[k], 0 * alpha, wrt=model.wrt
            )
            density.alpha_ = alpha
            scores.append(density.score_samples(X, normalize=False))
        bias = (ratios[:, pair] - (scores[1] - scores[0])) / lengths
        assert np.ptp(bias) < 1e-7
        assert abs(model.alpha_[pair]).max() > 0.01


def test_only_pairwise_has_a_model_behind_it():
    X, y = overlapping(40, 2)
    joint = AugmentedClassifier(BASE).fit(X, y)
    assert not hasattr(joint, "alpha_")
    assert not hasattr(joint, "log_posterior_ratio")
    with pytest.raises(ValueError, match="pairwise"):
        joint.set_params(margin="variable").fit(X, y)
    model = AugmentedClassifier(BASE, **VARIABLE).fit(X, y)
    expected = model.decision_function(X) * [len(x) for x in X]
    assert_allclose(model.log_posterior_ratio(X), expected)
    model.coef_[0, 0] *= -1
    with pytest.raises(ValueError, match="no positive weight"):
        model.log_posterior_ratio(X)
    assert not hasattr(model, "alpha_")


@pytest.mark.parametrize(("most_rows", "tolerance"), [(5000, 5e-3), (1, 0.05)])
def test_variable_margins_equal_a_quadratic_program(monkeypatch, most_rows, tolerance):
    monkeypatch.setattr(_svm, "_MAX_GRAM_ROWS", most_rows)
    rng, signs = np.random.default_rng(0), np.where(np.arange(30) < 9, 1, -1)
    rows = rng.normal(size=(30, 2)) + 0.5 * signs[:, None]
    offsets, penalties = rng.normal(0.3 * signs), rng.uniform(0.5, 2, 30)
    expected = minimize(
        lambda v: v[:2] @ v[:2] / 2 + penalties @ v[3:],
        np.zeros(33),
        bounds=[(None, None)] * 3 + [(0, None)] * 30,
        constraints={
            "type": "ineq",
            "fun": lambda v: signs * (rows @ v[:2] + v[2] + offsets) + v[3:] - 1,
        },
    )
    found = _svm.fit_linear_svms(rows, signs[None] > 0, penalties, offsets)
    assert_allclose([*found.coef[0], *found.intercept], expected.x[:3], atol=tolerance)
    assert found.objective == pytest.approx(expected.fun, rel=tolerance)


@pytest.mark.like_cases
@MODES
@pytest.mark.parametrize(("n_classes", "cv"), [(2, None), (4, None), (4, 3)])
def test_probabilities_are_calibrated_and_agree_with_predict(mode, n_classes, cv):
    model = AugmentedClassifier(BASE, calibration_cv=cv, **mode)
    X, y = overlapping(1500, n_classes, seed=1)
    probabilities = model.fit(*overlapping(300, n_classes)).predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(X))
    right, confidence = model.predict(X) == y, probabilities.max(axis=1)
    for half in np.array_split(np.argsort(confidence), 2):
        excess = confidence[half].mean() - right[half].mean()
        # A trial on a quarter of the samples is weaker, and so errs towards doubt.
        assert (-0.07 if cv else -0.13) < excess < 0.07


def test_variable_margin_generalises_where_the_base_makes_no_training_error():
    X, y = load_japanese_vowels("train", return_X_y=True)
    model = AugmentedClassifier(**VARIABLE).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.95


def test_one_sample_a_class_still_gives_probabilities():
    X, y = overlapping(3, 3)
    assert_array_equal(AugmentedClassifier().fit(X, y).predict_proba(X).argmax(1), y)


@pytest.mark.parametrize("base", [BASE, None])
def test_noise_that_the_svm_has_memorised_earns_no_confidence(base):
    X = list(np.random.default_rng(0).normal(size=(160, 6, 40)))
    y = np.arange(160) % 2
    model = AugmentedClassifier(base).fit(X[:60], y[:60])
    assert model.score(X[:60], y[:60]) == 1
    assert model.predict_proba(X[60:]).max(axis=1).mean() < 0.65


@pytest.mark.like_cases
@pytest.mark.parametrize(
    "mode",
    [
        {},
        {"metric": "block", "selection": 15},
        PAIRWISE,
        VARIABLE | {"metric": "diagonal"},
    ],
)
@pytest.mark.parametrize("structure", ["diag", "full", "pool"])
def test_margin_gradient_equals_finite_differences(monkeypatch, mode, structure):
    monkeypatch.setattr(_max_margin, "_ROUNDING", 1e-300)
    X, y = overlapping(45, 3)
    part = GaussianPool(4) if structure == "pool" else Gaussian(structure, 2)
    base = HMM(2, part, topology="left-right", max_iter=5, random_state=0)
    model = AugmentedClassifier(base, wrt="means", **mode).fit(X, y)
    space, boundaries = model.score_space_, model._boundaries()
    problem = Problem(check_labels(y, None, 45), 10.0, None, "margin" in mode)
    trained = boundaries.train(space.transform(X), problem)
    data = space.estimators_[0]._pack(X, reset=False)
    maps = _max_margin.maps_of(space)
    slopes = _max_margin.margin_slopes(space, maps, boundaries, data, trained)
    gradients = [slope.gradient for slope in slopes]
    directions = np.random.default_rng(0).normal(size=(3, 2, 2, 2))

    def lagrangian(step):
        moved = deepcopy(space)
        for estimator, direction in zip(moved.estimators_, directions):
            estimator.means_ += step * direction.reshape(estimator.means_.shape)
        margins = boundaries.weights(trained.solution.coef) @ moved.transform(X).T
        return -(trained.solution.duals * margins).sum()

    expected = (lagrangian(1e-6) - lagrangian(-1e-6)) / 2e-6
    assert np.vdot(gradients, directions) == pytest.approx(expected, rel=1e-3)


@MODES
def test_max_margin_lowers_the_objective(mode):
    X, y = overlapping(90, 3)
    plain = AugmentedClassifier(BASE, **mode).fit(X, y)
    moved = AugmentedClassifier(BASE, criterion="max-margin", **mode).fit(X, y)
    assert moved.history_[0] == pytest.approx(plain.history_[0])
    assert (np.diff(moved.history_) < 0).all()
    assert moved.history_[-1] < 0.99 * moved.history_[0]
    if not mode:
        signs = np.where(y[:, None] == np.arange(3), 1, -1)
        hinge = np.maximum(1 - signs * moved.decision_function(X), 0).sum()
        expected = (moved.coef_**2).sum() / 2 + 10 * hinge
        assert moved.history_[-1] == pytest.approx(expected)


@pytest.mark.parametrize("options", [{"wrt": ["variances", "transmat"]}, {"order": 2}])
def test_max_margin_moves_the_free_parameters_in_wrt(options):
    (X, y), base = overlapping(30, 2), GaussianHMM(2, topology="left-right")
    plain = AugmentedClassifier(base, **options).fit(X, y)
    moved = clone(plain).set_params(criterion="max-margin", margin_steps=2).fit(X, y)
    assert moved.history_[-1] < moved.history_[0]
    before, after = (model.score_space_.estimators_[0] for model in (plain, moved))
    assert np.array_equal(before.means_, after.means_) == ("wrt" in options)
    assert np.array_equal(before.transmat_, after.transmat_) != ("wrt" in options)


def test_max_margin_refuses_what_it_cannot_move():
    model = AugmentedClassifier(GaussianHMM(1, frozen="means"), criterion="max-margin")
    with pytest.raises(ValueError, match="none of them is free"):
        model.fit(*overlapping(20, 2))


def with_posteriors(n_classes):
    """An independent source that sees the class through unit noise."""
    X, y = overlapping(150, n_classes)
    seen = 2 * np.eye(n_classes)[y] + np.random.default_rng(1).normal(
        size=(150, n_classes)
    )
    names = list("abc")[:n_classes]
    table = pd.DataFrame(log_softmax(2 * seen, axis=1), np.arange(150)[::-1], names)
    return table.assign(frames=X, ratio=table["b"] - table["a"]), y, names


@pytest.mark.like_cases
@MODES
@pytest.mark.parametrize("beta", ["learn", 0.5])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_log_posteriors_help_under_cross_validation(mode, beta, n_classes):
    X, y, names = with_posteriors(n_classes)
    alone = cross_val_predict(AugmentedClassifier(BASE, **mode), X, y, cv=3)
    model = AugmentedClassifier(BASE, log_posteriors=names, beta=beta, **mode)
    both = cross_val_predict(model, X, y, cv=3, method="predict_proba").argmax(axis=1)
    assert (both != y).sum() < 0.7 * (alone != y).sum()


@MODES
def test_fixed_beta_adds_the_ratio_to_the_margin(mode):
    X, y, _ = with_posteriors(2)
    alone = AugmentedClassifier(BASE, **mode).fit(list(X["frames"]), y)
    model = AugmentedClassifier(BASE, log_posteriors="ratio", beta=0.3, **mode).fit(
        X, y
    )
    expected = alone.decision_function(X) + 0.3 * X["ratio"]
    assert_allclose(model.decision_function(X), expected)


def test_grid_search_finds_that_the_posteriors_count():
    X, y, names = with_posteriors(3)
    model = AugmentedClassifier(log_posteriors=names, calibration_cv=2)
    search = GridSearchCV(model, {"beta": [0, 0.5]}, scoring="neg_log_loss", cv=2)
    assert search.fit(X, y).best_params_ == {"beta": 0.5}


def test_rows_take_posteriors_too():
    X, y, _ = with_posteriors(2)
    X["frames"] = [frames[0] for frames in X["frames"]]
    model = AugmentedClassifier(GaussianMixture(), log_posteriors="ratio").fit(X, y)
    assert model.score(X, y) > 0.9


def test_bad_log_posteriors_are_named_and_certainty_stays_finite():
    X, y, names = with_posteriors(3)
    model = AugmentedClassifier(BASE, log_posteriors=names).fit(X, y)
    assert np.isfinite(model.predict_proba(X.assign(a=-np.inf))).all()
    for bad in (list(X["frames"]), X.drop(columns="a"), X.assign(b=np.nan)):
        with pytest.raises(ValueError, match="log_posteriors"):
            model.predict(bad)
    with pytest.raises(ValueError, match="each of the 3 classes"):
        model.set_params(log_posteriors="ratio").fit(X, y)
    with pytest.raises(ValueError, match="none are named"):
        AugmentedClassifier(beta=1).fit(X, y)


def test_strings_take_posteriors_too():
    y = np.arange(20) % 2
    X = pd.DataFrame({"frames": ["abab"] * 20, "ratio": 4.0 * y - 2})
    assert AugmentedClassifier(log_posteriors="ratio").fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("part", [Gamma(), Regression(lags=1)])
def test_alpha_weighs_the_plain_derivatives_of_any_emission(part):
    X, y = overlapping(30, 2)
    X, base = (
        [np.exp(x / 3) for x in X],
        HMM(2, part, max_iter=2, init="kmeans", random_state=0),
    )
    model = AugmentedClassifier(base, multi_class="pairwise").fit(X, y)
    plain = {"metric": "identity", "signed_sqrt": False, "normalize": False}
    rest = model.log_posterior_ratio(X) / [len(x) for x in X]
    for sign, own, alpha in zip(
        [-1, 1], model.score_space_.estimators_, model.alpha_[0]
    ):
        rows = FisherScoreSpace(FrozenEstimator(own), **plain).fit_transform(X)
        rest -= sign * (rows @ alpha + own.score_samples(X) / [len(x) for x in X])
    assert np.ptp(rest) < 1e-6
