"""A semi-Markov chain with a stationary start, against one that has run for long."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

from skgm.emissions import Poisson
from skgm.sequence import HMM, SegmentModel
from skgm.transitions import SemiMarkov

MOVES = [[0, 0.3, 0.7], [0.9, 0, 0.1], [0.5, 0.5, 0]]
DURATIONS = {
    "geometric": {"duration_means": [2.0, 6.0, 3.0]},
    "poisson": {"duration_means": [2.0, 6.0, 3.0], "tailprob": [0.2, 0.7, 0.4]},
    "free": {
        "durationprob": [[0, 0, 1, 0], [0.1, 0.2, 0, 0.7], [0.5, 0.2, 0.2, 0.1]],
        "tailprob": [0.2, 0.7, 0.4],
    },
}


def written(family, start="free", moves=MOVES, **durations):
    size = len(moves)
    return HMM.from_params(
        emission=Poisson(),
        transitions=SemiMarkov(family, max_duration=4),
        start=start,
        transmat=moves,
        lambdas=np.array([[1.0], [9.0], [4.0]])[:size],
        **({"startprob": np.eye(size)[0]} if start == "free" else {}),
        **durations or DURATIONS[family],
    )


def after_a_long_wait(X):
    return [np.vstack([np.full((300, 1), np.nan), x]) for x in X]


@pytest.mark.parametrize("family", DURATIONS)
def test_inference_is_that_after_a_long_wait(family):
    model, free = written(family, "stationary"), written(family)
    X = [
        np.array(x, float)[:, None] for x in ([8], [9, 7, 1], [7, 9, 8, 9, 11, 8, 0, 3])
    ]
    assert_allclose(model.startprob_, free.stationary_distribution())
    assert_allclose(model.startprob_, model.stationary_distribution())
    assert_allclose(model.score_samples(X), free.score_samples(after_a_long_wait(X)))
    for method in ("predict_proba", "filter"):
        expected = getattr(free, method)(after_a_long_wait(X))
        for own, other in zip(getattr(model, method)(X), expected):
            assert_allclose(own, other[300:], atol=1e-9)


def test_every_frame_of_a_draw_has_the_long_run_distribution():
    model = written("free", "stationary")
    paths = np.stack(model.sample(1500, 5, random_state=0)[1])
    found = np.eye(3)[paths].mean(axis=0)
    assert_allclose(found, np.tile(model.stationary_distribution(), (5, 1)), atol=0.04)


def test_fit_finds_the_optimum_when_most_segments_are_first_ones():
    swap = [[0, 1], [1, 0]]

    def with_durations(p):
        own = {"duration_means": 1 + np.exp(p[:2]), "tailprob": expit(p[2:])}
        return written("poisson", "stationary", swap, **own)

    X = np.stack(
        with_durations(np.array([0.7, 1.2, 0, 0.5])).sample(150, 6, random_state=0)[0]
    )
    best = minimize(lambda p: -150 * with_durations(p).score(X), np.zeros(4))
    model = HMM(
        2,
        Poisson(),
        transitions=SemiMarkov("poisson", 4, duration_prior=0),
        start="stationary",
        init={"lambdas": [[1.0], [9.0]]},
        frozen=["lambdas"],
    ).fit(X)
    assert np.diff(model.history_).min() > -1e-8
    assert_allclose(150 * model.score(X), -best.fun, atol=0.01)


@pytest.mark.parametrize("segment", ["random-mean", "trend"])
def test_the_filter_of_dependent_frames_sums_to_the_likelihood(segment):
    x = np.tile(np.repeat([0.0, 5.0], [4, 7]), 4) + np.cos(np.arange(44))
    model = SegmentModel(
        2, segment=segment, max_duration=6, start="stationary", max_iter=3
    )
    model.fit([x])
    assert_allclose(model.score_frames([x])[0].sum(), model.score([x]))
    assert_allclose(
        model.stream().forecast(9, return_proba=True)[1] - model.startprob_,
        0,
        atol=1e-9,
    )
