"""The switching system against enumeration, its special cases, and hard inputs."""

import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from skgm.discriminant import GenerativeClassifier
from skgm.kernels import FisherScoreSpace, GenerativeScoreSpace
from skgm.sequence import GaussianHMM, LinearDynamicalSystem, SwitchingLDS
from tests.reference import agreement
from tests.sequence.switching_reference import enumerate_paths, random_parameters

CHAIN = ("startprob", "transmat")
ONE_WAY = {
    "startprob": np.array([1.0, 0, 0]),
    "transmat": np.array([[0.5, 0.3, 0.2], [0, 0.6, 0.4], [0, 0, 0.7]]),
    "endprob": np.array([0, 0, 0.3]),
}
cases = pytest.mark.parametrize(
    "p",
    [random_parameters(0), random_parameters(1, 3, n=4) | ONE_WAY],
    ids=["ergodic", "one-way"],
)


def gappy(length, seed=0):
    frames = 1.5 * np.random.default_rng(seed).normal(size=(length, 3))
    frames[1::4, 1] = frames[3::5] = np.nan
    return frames


def turning(*angles):
    """Regimes that differ only in how fast, and which way, the state turns."""
    turns = [[[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]] for a in angles]
    return SwitchingLDS.from_params(
        startprob=[0.5, 0.5],
        transmat=[[0.97, 0.03], [0.03, 0.97]],
        transition_matrix=0.97 * np.array(turns),
        transition_covariance=0.1 * np.eye(2),
        observation_matrix=[[1, 0], [0, 1], [1, 1]],
        observation_covariance=0.1 * np.eye(3),
        initial_mean=[0, 0],
        initial_covariance=np.eye(2),
    )


def levels(gap=4.0, width=1):
    truth = np.arange(200) // 50 % 2
    noise = np.random.default_rng(0).standard_normal((200, width))
    return noise + gap * truth[:, None], truth


@cases
def test_merging_is_exact_on_two_frames_and_so_is_the_score_of_any_path(p):
    model, X = SwitchingLDS.from_params(**p), [gappy(2), gappy(6)]
    short, long = (enumerate_paths(p, frames) for frames in X)
    assert_allclose(model.score_samples(X)[0], short.log_likelihood)
    assert_allclose(model.predict_proba(X)[0], short.posteriors, atol=1e-10)
    scores, paths = model.decode(X)
    assert_allclose(scores[1], long.joint[tuple(paths[1])])


def test_merging_is_close_to_enumeration_on_average():
    errors = []
    for seed in range(20):
        p, X = random_parameters(seed), [gappy(6, seed)]
        model, exact = SwitchingLDS.from_params(**p), enumerate_paths(p, X[0])
        gaps = abs(model.predict_proba(X)[0] - exact.posteriors)
        miss = abs(model.score(X) - exact.log_likelihood)
        errors.append([miss, gaps.mean(), gaps.max()])
    means, worst = np.mean(errors, axis=0)[:2], np.max(errors, axis=0)[::2]
    print("log likelihood and probability, mean:", means, "worst:", worst)
    assert (worst < [0.02, 0.05]).all()


def hidden_turn(noise, gap, seed):
    """Return a ramp up and down, its model, and the log probability of every path."""
    frames = (
        7 - abs(np.arange(14.0) - 7) + np.random.default_rng(seed).normal(0, noise, 14)
    )
    frames[gap] = np.nan
    paths = np.array(list(product([0, 1], repeat=14)))
    logs = np.log(0.5) + np.log(np.where(np.diff(paths), 0.05, 0.95)).sum(axis=1)
    # The path sets the frames' mean, and leaves their covariance alone.
    times = np.flatnonzero(~np.isnan(frames))
    means = (1 - 2 * paths).cumsum(axis=1) - (1 - 2 * paths[:, :1])
    covariance = (
        1 + 0.01 * np.minimum.outer(times, times) + noise**2 * np.eye(len(times))
    )
    logs += multivariate_normal.logpdf((frames - means)[:, times], cov=covariance)
    model = SwitchingLDS.from_params(
        startprob=[0.5, 0.5],
        transmat=[[0.95, 0.05], [0.05, 0.95]],
        transition_matrix=[[1]],
        transition_offset=[[1], [-1]],
        transition_covariance=[[0.01]],
        observation_matrix=[[1]],
        observation_covariance=[[noise**2]],
        initial_mean=[0],
        initial_covariance=[[1]],
    )
    return frames, model, paths, logs


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("noise", "gap"), [(2, []), (0.1, slice(4, 10))])
def test_noise_and_gaps_do_not_hide_a_switch(noise, gap, seed):
    frames, model, paths, logs = hidden_turn(noise, gap, seed)
    exact = softmax(logs) @ paths
    assert_allclose(model.predict_proba([frames])[0][:, 1], exact, atol=0.02)
    assert_allclose(model.decode([frames])[0], logs.max(), atol=0.1)
    assert_allclose(model.score([frames]), logsumexp(logs), atol=0.01)
    drawn = model.sample_paths([frames], 500, random_state=0)[0]
    assert_allclose(drawn.mean(axis=0), exact, atol=0.1)


def test_the_sampler_mixes_over_many_gaps_and_corrects_a_rough_filter():
    frames, model, paths, logs = hidden_turn(0.1, slice(4, 10), 0)
    long = np.tile(frames, 30)
    drawn = model.sample_paths([long], 300, random_state=0)[0].mean(axis=0)
    assert_allclose(drawn, model.predict_proba([long])[0][:, 1], atol=0.15)
    frames, model, paths, logs = hidden_turn(2, [], 0)
    model.set_params(n_hypotheses=1)
    drawn = model.sample_paths([frames], 4000, random_state=0)[0]
    assert_allclose(drawn.mean(axis=0), softmax(logs) @ paths, atol=0.06)


@pytest.mark.slow
@cases
def test_gibbs_converges_to_enumeration(p):
    X = [gappy(6)]
    exact = enumerate_paths(p, X[0])
    model = SwitchingLDS.from_params(**p).set_params(random_state=0)
    paths = model.sample_paths(X, 20_000)[0]
    for path, count in zip(*np.unique(paths, axis=0, return_counts=True)):
        share = np.exp(exact.joint[tuple(path)] - exact.log_likelihood)
        assert abs(count / len(paths) - share) < 0.012
    model.set_params(inference="gibbs", n_sweeps=2000)
    assert_allclose(model.predict_proba(X)[0], exact.posteriors, atol=0.03)
    assert_allclose(model.transform(X)[0], exact.states, atol=0.2)
    assert_allclose(model.impute(X)[0], exact.frames, atol=0.2)
    model.set_params(n_sweeps=300)
    assert_allclose(model.decode(X)[0], max(exact.joint.values()))


@pytest.mark.parametrize("inference", ["merge", "gibbs"])
def test_one_regime_is_the_linear_dynamical_system(inference):
    p = {k: v[0] for k, v in random_parameters(2, 1).items() if k not in CHAIN}
    X = [gappy(30), gappy(1, 1), gappy(12, 2)]
    settings = {"init": p, "diagonal": (), "max_iter": 5, "tol": 0}
    with pytest.warns(UserWarning, match="max_iter"):
        plain = LinearDynamicalSystem(2, drift=True, **settings).fit(X)
        model = SwitchingLDS(1, 2, inference=inference, n_sweeps=2, **settings).fit(X)
    assert_allclose(model.history_, plain.history_)
    for name in p:
        assert_allclose(getattr(model, f"{name}_")[0], getattr(plain, f"{name}_"), 1e-6)
    assert_allclose(np.vstack(model.transform(X)), np.vstack(plain.transform(X)), 1e-6)
    assert_allclose(
        model.forecast(X, 3, return_std=True), plain.forecast(X, 3, return_std=True)
    )


def test_a_state_without_memory_gives_the_gaussian_hmm():
    p = random_parameters(3, 3)
    p["transition_matrix"] *= 0
    p["initial_mean"] = p["transition_offset"]
    p["initial_covariance"] = p["transition_covariance"]
    loadings = p["observation_matrix"]
    hmm = GaussianHMM.from_params(
        **{name: p[name] for name in CHAIN},
        means=np.einsum("kij,kj->ki", loadings, p["initial_mean"])
        + p["observation_offset"],
        covariances=loadings @ p["initial_covariance"] @ loadings.swapaxes(1, 2)
        + p["observation_covariance"],
        covariance_type="full",
    )
    model, X = SwitchingLDS.from_params(**p), [gappy(40), 30 * gappy(7)]
    for name in ("predict_proba", "predict", "filter", "score_frames", "impute"):
        ours, theirs = (np.concatenate(getattr(m, name)(X)) for m in (model, hmm))
        assert_allclose(ours, theirs, atol=1e-9, err_msg=name)
    assert_allclose(model.decode(X)[0], hmm.decode(X)[0])
    ahead = [m.forecast(X, 4, return_std=True) for m in (model, hmm)]
    assert_allclose(*ahead)


@pytest.mark.parametrize("name", [k for k in random_parameters(0) if k != "startprob"])
def test_scores_under_the_exact_posterior_are_derivatives_of_the_likelihood(name):
    p, frames = random_parameters(4), gappy(3)
    model, exact = SwitchingLDS.from_params(**p), enumerate_paths(p, frames)
    # One copy of the sequence for each path, weighted by its posterior.
    paths = replace(
        model._pack([frames] * len(exact.joint), reset=False),
        states=np.ravel(list(exact.joint)),
        weights=np.exp(np.array(list(exact.joint.values())) - exact.log_likelihood),
    )
    engine = model._model()
    statistics = engine.statistics(paths, pooled=False)
    labels, expected = engine.gradient_labels(list("012"))[name], []
    for label in labels:
        step = np.zeros_like(p[name])
        step[tuple(map(int, label.split("_")))] = 1e-5
        if name.endswith("covariance"):
            step = np.maximum(step, step.swapaxes(1, 2))
        moved = [p[name] + step, p[name] - step]
        if name == "transmat":
            moved = [p[name] * np.exp(step), p[name] * np.exp(-step)]
            moved = [rows / rows.sum(axis=1, keepdims=True) for rows in moved]
        up, down = (enumerate_paths(p | {name: v}, frames) for v in moved)
        expected.append((up.log_likelihood - down.log_likelihood) / 2e-5)
    assert_allclose(
        engine.gradient(statistics, name, False).sum(0), expected, atol=1e-6
    )


@pytest.mark.parametrize("inference", ["merge", "gibbs"])
def test_recovery(inference):
    truth = turning(0.15, -0.6)
    X, paths = truth.sample(20, 200, random_state=0)
    model = SwitchingLDS(
        inference=inference, n_sweeps=10, tol=1e-3, random_state=0
    ).fit(X)
    assert agreement(np.concatenate(model.predict(X)), np.concatenate(paths)) > 0.95
    # The state's basis is arbitrary, but eigenvalues do not depend on it.
    roots = np.linalg.eigvals(model.transition_matrix_)[:, 0]
    assert_allclose(abs(roots), 0.97, atol=0.02)
    assert_allclose(np.sort(abs(np.angle(roots))), [0.15, 0.6], atol=0.02)
    assert_allclose(model.transmat_.diagonal(), 0.97, atol=0.015)
    assert_allclose(model.observation_covariance_.diagonal(0, 1, 2), 0.1, atol=0.03)


def test_one_sequence_trains_to_the_end_and_keeps_a_wide_start():
    X, _ = turning(0.15, -0.6).sample(2, 400, random_state=0)
    model = SwitchingLDS(random_state=0).fit(X[:1])
    assert model.converged_ and abs(np.diff(model.history_[-2:])) < 0.003
    assert model.score_frames(X)[1][0] > -20


def test_known_regimes_and_frozen_parameters_are_honoured():
    X, paths = turning(0.15, -0.6).sample(6, 150, random_state=1)
    loadings = np.array([[1.0, 0], [0, 1], [1, 1]])
    for labels in (list(paths), [1 - paths[0], *[None] * 5]):
        model = SwitchingLDS(
            init={"observation_matrix": loadings},
            frozen=["observation_matrix"],
            random_state=0,
        ).fit(X, states=labels)
        assert_array_equal(model.observation_matrix_, [loadings] * 2)
        assert (model.predict(X)[0] == labels[0]).mean() > 0.9


def test_classifier_and_score_spaces():
    draws = [turning(a, -0.6).sample(10, 60, random_state=0)[0] for a in (0.1, 0.5)]
    X, y = np.concatenate(draws), np.repeat([0, 1], 10)
    base = SwitchingLDS(tol=0.02, random_state=0)
    assert GenerativeClassifier(base).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.7
    for space in (
        GenerativeScoreSpace(base),
        FisherScoreSpace(base, wrt=["transition_matrix", "transmat"]),
    ):
        scores = space.fit(X, y).transform(X)
        assert scores.shape == (20, len(space.get_feature_names_out()))
        assert np.isfinite(scores).all() and scores.std(axis=0).all()


def test_stream_equals_the_filter_and_survives_pickling():
    model, frames = SwitchingLDS.from_params(**random_parameters(5)), gappy(20)
    stream = model.stream()
    rows = [stream.update(frames[0]), stream.update(frames[1:8])]
    stream = pickle.loads(pickle.dumps(stream))
    rows.append(stream.update(frames[8:]))
    assert_allclose(np.vstack(rows), model.filter([frames])[0])
    assert_allclose(stream.log_likelihood_, model.score([frames]))
    assert_allclose(stream.forecast(3), model.forecast([frames], 3)[0])


@cases
def test_a_lagged_stream_matches_enumeration_over_its_window(p):
    frames, stream = gappy(5), SwitchingLDS.from_params(**p).stream(lag=2)
    rows = [stream.update(frames[:3])]
    stream = pickle.loads(pickle.dumps(stream))
    rows += [stream.update(frames[3:]), stream.flush()]
    going_on = {name: array for name, array in p.items() if name != "endprob"}
    expected = [
        enumerate_paths(going_on, frames[: t + 3]).posteriors[t] for t in range(3)
    ]
    expected += list(enumerate_paths(p, frames).posteriors[3:])
    assert_allclose(np.vstack(rows), expected, atol=0.02)


def test_partial_fit_improves_on_a_small_first_batch():
    X, _ = turning(0.15, -0.6).sample(40, 80, random_state=2)
    model = SwitchingLDS(tol=0.01, random_state=0).partial_fit(X[:2])
    before = model.score(X[30:])
    for start in range(2, 30, 4):
        model.partial_fit(X[start : start + 4])
    assert model.score(X[30:]) > before + 1


@pytest.mark.like_cases(1)
@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e8)])
def test_units_change_only_the_jacobian(scale, shift):
    frames, truth = levels()
    plain = SwitchingLDS(tol=1e-3, random_state=0).fit([frames])
    moved = [frames * scale + shift]
    model = SwitchingLDS(tol=1e-3, random_state=0).fit(moved)
    assert agreement(model.predict(moved)[0], truth) > 0.95
    assert_allclose(
        model.score(moved) + 200 * np.log(scale), plain.score([frames]), 1e-5
    )


@pytest.mark.parametrize("inference", ["merge", "gibbs"])
def test_weights_equal_repetition_in_an_ergodic_chain(inference):
    X, _ = turning(0.15, -0.6).sample(4, 60, random_state=3)
    model = SwitchingLDS(inference=inference, n_sweeps=3, tol=0.02, random_state=0)
    weighted = model.fit(X, sample_weight=[2, 1, 0, 1]).score_samples(X)
    assert_allclose(model.fit(X[[3, 0, 1, 0]]).score_samples(X), weighted, 1e-6)


def degenerate():
    frames = levels(width=2)[0]
    gaps = np.where(np.random.default_rng(1).random(frames.shape) < 0.9, np.nan, frames)
    return {
        "constant": [np.ones((30, 2))],
        "constant column": [frames * [1, 0]],
        "copied column": [frames[:, [0, 0]]],
        "outlier": [np.vstack([frames, [[1e6, 1e6]]])],
        "far levels": [levels(1e6)[0]],
        "mostly missing": [gaps],
        "missing column": [frames * [1, np.nan]],
        "one frame": [frames[:1]],
        "short": list(frames[:30].reshape(10, 3, 2)),
        "huge": [frames * 1e90],
    }


@pytest.mark.like_cases
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", degenerate())
@pytest.mark.parametrize(
    "options",
    [
        {"n_states": 3},
        {"n_states": 4, "topology": "left-right", "diagonal": (), "variance_floor": 0},
        {"inference": "gibbs", "n_sweeps": 2, "burn_in": 1, "n_components": 3},
    ],
)
def test_degenerate_data_give_a_finite_model(name, options):
    X = degenerate()[name]
    model = SwitchingLDS(**options, max_iter=15, tol=0, random_state=0).fit(X)
    assert np.isfinite(model.score(X))
    seen = ~np.isnan(np.vstack(X)).all(axis=1)
    assert np.isfinite(np.vstack(model.transform(X))[seen]).all()
    assert_allclose(np.vstack(model.predict_proba(X)).sum(axis=1), 1)


def test_huge_inference_is_refused_with_its_size():
    model = SwitchingLDS.from_params(**random_parameters(0, n=100, n_features=1))
    with pytest.raises(ValueError, match="needs 165 GB"):
        model.score([np.zeros(1_000_000)])
