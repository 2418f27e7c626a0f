"""Autoregressive HMMs, against enumeration, least squares and statsmodels."""

import pickle
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

from skgm._models import _chain_model
from skgm.discriminant import MMI, GenerativeClassifier
from skgm.kernels import FisherScoreSpace, GenerativeScoreSpace
from skgm.sequence import GMMHMM, AutoregressiveHMM, BuriedMarkovModel
from tests.reference import agreement, two_levels

both = pytest.mark.parametrize("kind", [AutoregressiveHMM, BuriedMarkovModel])


def arrays(seed=0):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(2, 2, 2, 2))
    return {
        "startprob": [0.3, 0.7],
        "transmat": [[0.8, 0.2], [0.35, 0.65]],
        "weights": np.array([[0.4, 0.6], [0.75, 0.25]]),
        "intercepts": rng.normal(size=(2, 2, 2)),
        "coefs": rng.normal(0, 0.25, (2, 2, 2, 2, 2))
        * (rng.random((2, 1, 2, 2, 2)) < 0.7),
        "covariances": roots @ roots.mT + 0.3 * np.eye(2),
        "feature_means": [0.5, -1.0],
        "feature_variances": [2.0, 0.7],
    }


def tiny(kind=AutoregressiveHMM, **changes):
    return kind.from_params(lags=[3, 1], covariance_type="full", **arrays() | changes)


def log_density(model, x, t, state):
    seen, terms = ~np.isnan(x[t]), []
    if not seen.any():
        return 0.0
    for m, weight in enumerate(model.weights_[state]):
        mean, matrix = model.intercepts_[state, m], model.covariances_[state, m]
        for lag, coefs in zip(model.lags, model.coefs_[state, m]):
            past = x[t - lag] if t >= lag else np.full(2, np.nan)
            mean = mean + coefs @ np.where(np.isnan(past), model.feature_means_, past)
            matrix = (
                matrix + coefs * model.feature_variances_ * np.isnan(past) @ coefs.T
            )
        normal = multivariate_normal(mean[seen], matrix[seen][:, seen])
        terms.append(np.log(weight) + normal.logpdf(x[t, seen]))
    return logsumexp(terms)


def switching(n_frames, seed):
    """Two regimes with one mean and one variance, that differ only in dynamics."""
    truth = AutoregressiveHMM.from_params(
        startprob=[0.5, 0.5],
        transmat=[[0.97, 0.03], [0.03, 0.97]],
        intercepts=np.zeros((2, 2)),
        coefs=[[[[0.8, 0], [0, 0.8]]], [[[0, -0.8], [0.8, 0]]]],
        covariances=np.ones((2, 2)),
    )
    return truth, *truth.sample(4, n_frames, random_state=seed)


@both
@pytest.mark.parametrize("gaps", [False, True])
def test_inference_equals_enumeration(kind, gaps):
    model, x = tiny(kind), np.random.default_rng(1).normal(size=(7, 2))
    if gaps:
        x[1, 0] = x[4] = x[6, 1] = np.nan
    table = np.array([[log_density(model, x, t, k) for k in (0, 1)] for t in range(7)])
    paths = np.array(list(product((0, 1), repeat=7)))
    logs = np.log(model.startprob_[paths[:, 0]]) + table[range(7), paths].sum(axis=1)
    logs += np.log(model.transmat_[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    X = [x[::-1], x]
    assert_allclose(model.score_samples(X)[1], logsumexp(logs))
    assert_allclose(model.score_frames(X)[1].sum(), logsumexp(logs))
    assert_allclose(model.predict_proba(X)[1][:, 1], softmax(logs) @ paths)
    assert_array_equal(model.predict(X)[1], paths[logs.argmax()])


def test_likelihood_equals_markov_regression():
    x = np.random.default_rng(0).normal(size=150).cumsum() / 3
    peer = MarkovRegression(
        x[2:], 2, exog=np.c_[x[1:-1], x[:-2]], switching_variance=True
    )
    expected = peer.loglike(
        np.array([0.9, 0.3, 0.1, -0.2, 0.8, 1.1, 0.1, -0.3, 0.2, 0.5])
    )
    model = AutoregressiveHMM.from_params(
        startprob=[0.75, 0.25],
        transmat=[[0.9, 0.1], [0.3, 0.7]],
        intercepts=[[0.1], [-0.2]],
        coefs=np.reshape([[0.8, 0.1], [1.1, -0.3]], (2, 2, 1, 1)),
        covariances=[[0.2], [0.5]],
        first_frames="condition",
    )
    assert_allclose(model.score([x]), expected, 1e-10)


@pytest.mark.parametrize("ridge", [0.0, 20.0])
def test_one_state_is_least_squares(ridge):
    x = np.random.default_rng(0).normal(size=(80, 2)).cumsum(axis=0) + 50
    model = AutoregressiveHMM(
        1, lags=[1, 4], first_frames="condition", ridge=ridge, tol=0, max_iter=40
    ).fit([x])
    imagined = np.diag(np.sqrt(ridge * np.r_[0, np.tile(x[4:].var(axis=0), 2)]))
    design = np.r_[np.c_[np.ones(76), x[3:-1], x[:-4]], imagined]
    solved = np.linalg.lstsq(design, np.r_[x[4:], np.zeros((5, 2))])[0]
    assert_allclose(model.intercepts_[0, 0], solved[0], 1e-6)
    assert_allclose(np.hstack(model.coefs_[0, 0]), solved[1:].T, atol=1e-7)


@pytest.mark.parametrize(
    "model", [AutoregressiveHMM(lags=0), BuriedMarkovModel(max_parents=0)]
)
def test_without_edges_it_trains_as_the_plain_hmm(model):
    X, start = tiny().sample(5, 30, random_state=0)[0], arrays()
    X[0][3, 1] = np.nan
    shared = {k: start[k] for k in ("startprob", "transmat", "weights", "covariances")}
    settings = {"n_mix": 2, "covariance_type": "full", "tol": 0, "max_iter": 4}
    plain = GMMHMM(init=shared | {"means": start["intercepts"]}, **settings).fit(X)
    own = {
        "intercepts": start["intercepts"],
        "coefs": np.zeros((2, 2, model.lags, 2, 2)),
    }
    model.set_params(init=shared | own, **settings).fit(X)
    assert_allclose(model.history_, plain.history_)
    assert_allclose(model.intercepts_, plain.means_)
    assert_allclose(model.bic(X), plain.bic(X))


@pytest.mark.like_cases
@both
@pytest.mark.parametrize("seed", range(3))
def test_recovers_regimes_that_differ_only_in_dynamics(kind, seed):
    truth, X, _ = switching(1000, seed)
    model = kind(2, lags=1, random_state=seed).fit(X)
    order = np.argsort(-model.coefs_[:, 0, 0, 0, 0])
    assert_allclose(model.coefs_[order], truth.coefs_, atol=0.06)
    assert_allclose(model.covariances_, 1, atol=0.15)
    assert_allclose(model.transmat_, truth.transmat_, atol=0.02)


@pytest.mark.like_cases
@both
@pytest.mark.parametrize("gap", [4, 1e3, 1e6])
def test_finds_two_levels(kind, gap):
    X = [two_levels(1, gap)]
    for seed in range(3):
        assert agreement(kind(2, random_state=seed).fit(X).predict(X)[0]) > 0.9


@pytest.mark.like_cases
@both
@pytest.mark.parametrize(
    "settings",
    [
        {"n_mix": 2, "ridge": 3.0, "emission_prior": 2.0},
        {"covariance_type": "tied", "ridge": 3.0, "first_frames": "condition"},
        {"covariance_type": "full", "frozen": ["intercepts"]},
        {"frozen": ["coefs"]},
    ],
)
def test_em_never_falls_and_leaves_frozen_arrays(kind, settings):
    X = tiny().sample(6, 40, random_state=0)[0] + 5
    X[0][::3, 0] = np.nan
    start, model = (
        kind(tol=0, max_iter=n, random_state=0, **settings).fit(X) for n in (0, 15)
    )
    assert np.diff(model.history_).min() > -1e-8
    assert model.history_[-1] > model.history_[0]
    for name in settings.get("frozen", ()):
        assert_allclose(getattr(model, f"{name}_"), getattr(start, f"{name}_"))


def test_a_long_sequence_in_pieces_equals_the_whole(monkeypatch):
    X = tiny().sample(1, 30_000, random_state=0)[0]
    settings = {"lags": [3, 1], "covariance_type": "full", "tol": 0, "max_iter": 1}
    fits = []
    for cells in (10**9, 1):
        monkeypatch.setattr(_chain_model, "_LONG_CELLS", cells)
        fits.append(AutoregressiveHMM(2, 2, init=arrays(), **settings).fit(X))
    assert_allclose(fits[1].history_, fits[0].history_)
    assert_allclose(fits[1].coefs_, fits[0].coefs_, atol=1e-9)


@pytest.mark.parametrize("first_frames", ["model", "condition"])
def test_stream_equals_the_whole_sequence(first_frames):
    model = tiny(first_frames=first_frames)
    x = model.sample(1, 20, random_state=0)[0][0]
    x[18, 0] = np.nan
    stream, rows = model.stream(), []
    for chunk in (x[0], x[1:2], x[2:9], x[9:]):
        rows.append(stream.update(chunk))
        stream = pickle.loads(pickle.dumps(stream))
    assert_array_equal(np.vstack(rows), model.filter([x])[0])
    expected = np.array(model.forecast([x], 4, return_std=True))[:, 0]
    assert_allclose(stream.forecast(4, return_std=True), expected)
    stream.flush()
    assert_array_equal(stream.update(x), model.filter([x])[0])


def test_forecast_and_sample_equal_simulation():
    model, rng, n = tiny(), np.random.default_rng(0), 100_000
    x = np.array([[2.0, np.nan], [-3.0, 1.0]])
    frames = [np.full((n, 2), np.nan), *(np.tile(row, (n, 1)) for row in x)]
    states = 1 * (rng.random(n) < model.filter([x])[0][-1, 1])
    for _ in range(5):
        states = 1 * (rng.random(n) < model.transmat_[states, 1])
        pick = states, 1 * (rng.random(n) < model.weights_[states, 1])
        roots = np.linalg.cholesky(model.covariances_)[pick]
        new = model.intercepts_[pick] + (roots @ rng.normal(size=(n, 2, 1)))[..., 0]
        for place, lag in enumerate(model.lags):
            drawn = rng.normal(
                model.feature_means_, model.feature_variances_**0.5, (n, 2)
            )
            past = np.where(np.isnan(frames[-lag]), drawn, frames[-lag])
            new += np.einsum("nij,nj->ni", model.coefs_[pick][:, place], past)
        frames.append(new)
    means, stds = model.forecast([x], 5, return_std=True)
    assert_allclose(means[0], np.mean(frames[3:], axis=1), atol=0.03)
    assert_allclose(stds[0], np.std(frames[3:], axis=1), 0.015)
    assert_allclose(model.forecast([x], 5), means)
    draws = np.stack(model.sample(4000, 5, random_state=0)[0])
    means, stds = model.stream().forecast(5, return_std=True)
    assert_allclose(draws.mean(axis=0), means, atol=0.12)
    assert_allclose(draws.std(axis=0), stds, 0.06)


def test_impute_follows_the_past_and_keeps_what_is_known():
    model = AutoregressiveHMM.from_params(
        startprob=[1],
        transmat=[[1]],
        intercepts=[[1]],
        coefs=[[[[0.5]]]],
        covariances=[[1]],
        first_frames="condition",
    )
    assert_allclose(model.impute([np.array([8, 6, np.nan])])[0][:, 0], [8, 6, 4])


@both
@pytest.mark.parametrize("name", ["intercepts", "coefs"])
def test_gradients_equal_finite_differences(kind, name):
    model, X = tiny(kind), tiny().sample(3, 9, random_state=0)[0]
    X[0][4, 0] = np.nan
    engine = model._model()
    statistics = engine.statistics(model._pack(X, reset=False), pooled=False)
    # The derivatives run over children, and then over lags.
    values = getattr(model, f"{name}_")
    values = values.swapaxes(2, 3) if name == "coefs" else values
    expected = []
    for index in np.ndindex(values.shape):
        if values[index] or kind is AutoregressiveHMM:
            values[index] += 1e-6
            above = model.score_samples(X)
            values[index] -= 2e-6
            expected.append((above - model.score_samples(X)) / 2e-6)
            values[index] += 1e-6
    assert_allclose(engine.gradient(statistics, name, False).T, expected, atol=1e-6)


def two_classes(n_sequences=20, seed=0):
    """Feature 0 follows its own past in both classes, and feature 1 with a sign."""
    y = np.arange(n_sequences) % 2
    X = np.random.default_rng(seed).normal(size=(n_sequences, 60, 2))
    for t in range(1, 60):
        X[:, t, 0] += 0.8 * X[:, t - 1, 0] + (y - 0.5) * X[:, t - 1, 1]
    return X, y


def test_ear_sees_the_competing_classes():
    (X, y), (X_test, y_test) = two_classes(), two_classes(100, seed=1)
    accuracy = {}
    for selection, parent in (("cmi", 0), ("ear", 1)):
        base = BuriedMarkovModel(1, lags=1, selection=selection, edge_penalty=2)
        model = GenerativeClassifier(base).fit(X, y)
        for each in model.estimators_:
            assert np.argwhere(each.edges_[0, 0]).tolist() == [[0, parent]]
        accuracy[selection] = model.score(X_test, y_test)
    assert accuracy["cmi"] < 0.7 < 0.85 < accuracy["ear"]
    # Alone, one state has no rival.
    assert not base.fit(X[y == 0]).edges_.any()


def test_parents_are_chosen_given_the_earlier_ones():
    x = np.random.default_rng(0).normal(size=(3000, 4))
    x[:, 2] = x[:, 1] + 0.3 * x[:, 2]
    x[1:, 0] += 2 * x[:-1, 1] + 0.3 * x[:-1, 3]
    for budget, parents in ((1, [1]), (2, [1, 3]), (4, [1, 3])):
        model = BuriedMarkovModel(1, lags=1, max_parents=budget, edge_penalty=2).fit(
            [x]
        )
        assert np.argwhere(model.edges_[0, 0]).tolist() == [[0, j] for j in parents]


@both
def test_mmi_raises_its_objective(kind):
    model = GenerativeClassifier(
        kind(2, topology="left-right"), criterion=MMI(max_iter=3)
    )
    history = model.fit(*two_classes()).history_
    assert history[-1] > history[0]


@both
def test_score_spaces_name_their_columns_and_ignore_units(kind):
    X, y = two_classes()
    base, wrt = (
        kind(2, 2, topology="left-right", tol=1e-4),
        ["intercepts", "coefs", "covariances"],
    )
    for space in (GenerativeScoreSpace(base, wrt=wrt), FisherScoreSpace(base, wrt=wrt)):
        scores, names = space.fit_transform(X, y), space.get_feature_names_out()
        assert len(set(names)) == scores.shape[1]
        kept = ["likelihood" not in name for name in names]
        moved = space.fit_transform(X * [1e3, 1e-2] + 7, y)
        assert_allclose(moved[:, kept], scores[:, kept], atol=1e-5)


def test_partial_fit_follows_the_batches():
    truth, X, _ = switching(500, 0)
    start = {"coefs": 0.3 * truth.coefs_, "intercepts": truth.intercepts_}
    model = AutoregressiveHMM(init=start, max_iter=0).fit([X[0][:100]])
    for seed in range(12):
        model.partial_fit(switching(500, seed)[1])
    assert_allclose(model.coefs_, truth.coefs_, atol=0.06)


@pytest.mark.parametrize("lags", [-1, [0], [1, 1], [1.5], 1.5, True, 10**9, 50_000])
def test_bad_lags_are_refused(lags):
    with pytest.raises((TypeError, ValueError), match="lags"):
        AutoregressiveHMM(lags=lags).fit([two_levels(2)])
