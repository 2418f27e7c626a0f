"""Mixtures of experts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import norm
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import scale

from skgm._training import _softmax
from skgm.mixture import MixtureOfExperts


def problem(task="regression", n=400):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    y = np.where(X[:, 0] > 0, 2 * X[:, 1] + 1, -X[:, 1]) + rng.normal(0, 0.1, n)
    return X, y if task == "regression" else np.digitize(y, [0, 1])


@pytest.mark.like_cases
@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("n_experts", [3, (2, 3)])
@pytest.mark.parametrize("alpha", [0, 1])
def test_em_never_falls(task, n_experts, alpha):
    X, y = problem(task)
    model = MixtureOfExperts(n_experts, task=task, alpha=alpha, tol=0, max_iter=30)
    history = model.set_params(n_init=1, random_state=0).fit(X, y).history_
    if not alpha:
        history = [*history, model.log_likelihood(X, y).sum()]
    assert np.diff(history).min() > -1e-8
    assert history[-1] > history[0] + 100


def test_one_expert_is_linear_regression():
    X, y = problem()
    y = np.column_stack([y, 5 * X[:, 2] ** 2])
    model, plain = MixtureOfExperts(1, alpha=0).fit(X, y), LinearRegression().fit(X, y)
    assert_allclose(model.coef_[0], plain.coef_)
    assert_allclose(model.noise_variance_[0], (y - plain.predict(X)).var(axis=0))


@pytest.mark.parametrize("max_coupled", [0, 700])
def test_one_expert_is_logistic_regression(max_coupled, monkeypatch):
    monkeypatch.setattr(_softmax, "_MAX_COUPLED", max_coupled)
    X, y = problem("classification")
    model = MixtureOfExperts(1, task="classification", alpha=2, tol=1e-12).fit(X, y)
    plain = LogisticRegression(C=0.5, tol=1e-10).fit(scale(X), y)
    assert_allclose(model.predict_proba(X), plain.predict_proba(scale(X)), atol=1e-4)


def test_tree_follows_its_public_attributes():
    X, y = problem()
    model = MixtureOfExperts((2, 3), n_init=1, random_state=0).fit(X, y)
    top, low = (
        softmax(np.einsum("nd,gbd->ngb", X, coef) + intercept, axis=2)
        for coef, intercept in zip(model.gate_coef_, model.gate_intercept_)
    )
    priors = (top[:, 0, :, None] * low).reshape(-1, 6)
    means = X @ model.coef_.T + model.intercept_
    joint = priors * norm(means, np.sqrt(model.noise_variance_)).pdf(y[:, None])
    assert_allclose(model.gate_proba(X), priors, atol=1e-12)
    assert_allclose(model.gate_proba(X, y), joint / joint.sum(1)[:, None], atol=1e-9)
    assert_allclose(model.log_likelihood(X, y), np.log(joint.sum(axis=1)))
    assert_allclose(model.predict(X), (priors * means).sum(axis=1))


@pytest.mark.parametrize("seed", range(5))
def test_recovers_the_experts_and_draws_from_them(seed):
    X, y = problem()
    model = MixtureOfExperts(random_state=seed).fit(X, y)
    order = np.argsort(model.coef_[:, 1])
    assert_allclose(model.coef_[order], [[0, -1, 0], [0, 2, 0]], atol=0.05)
    assert_allclose(model.noise_variance_, 0.01, rtol=0.25)
    draws, experts = model.sample(np.tile([2.0, 1, 0], (2000, 1)))
    assert (experts == order[1]).all()
    assert_allclose([draws.mean(), draws.std()], [3, 0.1], atol=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_solves_exclusive_or(seed):
    X = np.random.default_rng(0).normal(size=(800, 2))
    y = np.where(X[:, 0] * X[:, 1] > 0, "same", "mixed")
    model = MixtureOfExperts(task="classification", random_state=seed)
    assert model.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.93
    assert (model.sample(X)[0] == y).mean() > 0.85
    with pytest.raises(ValueError, match="other"):
        model.log_likelihood(X[:1], ["other"])


def test_units_change_only_the_jacobian():
    X, y = problem()
    moved = (X + 1e3) * [1e-8, 1e8, 1], (y - 50) * 1e-6
    first, second = (
        MixtureOfExperts(random_state=0).fit(*data).log_likelihood(*data)
        for data in ((X, y), moved)
    )
    assert_allclose(second + np.log(1e-6), first, atol=1e-6)


@pytest.mark.like_cases
@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("n", [3, 60])
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_degenerate_data_give_a_finite_model(task, n, alpha):
    X, y = problem(task, n)
    X = np.column_stack([X, X[:, 0], np.full(n, 0.1)])
    y[0] = 50
    model = MixtureOfExperts((2, 2), task=task, alpha=alpha, n_init=2, max_iter=20)
    model.set_params(random_state=0).fit(X, y)
    assert np.isfinite(model.log_likelihood(X + 1, y)).all()


def test_string_targets_point_to_the_task():
    with pytest.raises(ValueError, match='task="classification"'):
        MixtureOfExperts().fit([[0.0], [1.0]], ["a", "b"])
