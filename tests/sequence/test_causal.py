"""Filters, forecasts, streams and paths, against enumeration."""

import pickle
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from skgm._chains import _paths
from skgm.sequence import GMMHMM, CategoricalHMM, GaussianHMM, MultiStreamHMM, Stream
from tests.reference import ALL_COVARIANCE_TYPES, random_chain, random_gaussians

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(
    params=product(["ergodic", "sparse", "left-right"], ["any", "last"], [1, 400]),
    ids=str,
)
def case(request):
    """A model and six frames with holes. The larger scale underflows."""
    topology, end, scale = request.param
    rng = np.random.default_rng(0)
    model = GaussianHMM.from_params(
        **random_chain(rng, topology, end), **random_gaussians(rng, (3, 2), "diag")
    )
    x = rng.normal(size=(6, 2)) * scale
    x[1, 0] = x[3] = np.nan
    return model, x


def all_paths(model, x, ends=False):
    paths = np.array(list(product(range(model.n_states), repeat=len(x))))
    densities = norm.logpdf(x[:, None], model.means_, np.sqrt(model.covariances_))
    logs = np.nansum(densities, axis=2)[np.arange(len(x)), paths].sum(axis=1)
    with np.errstate(divide="ignore"):
        logs += np.log(model.startprob_[paths[:, 0]])
        logs += np.log(model.transmat_[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
        if ends and model.end == "last":
            logs += np.log(model.endprob_[paths[:, -1]])
    return paths, logs


def posterior(model, x, t, ends=False):
    paths, logs = all_paths(model, x, ends)
    return np.bincount(paths[:, t], softmax(logs))


def chain_model(startprob, transmat, **more):
    ones = np.ones((len(startprob), 1))
    return GaussianHMM.from_params(
        startprob=startprob,
        transmat=transmat,
        means=4 * ones.cumsum(axis=0) - 4,
        covariances=ones,
        **more,
    )


def test_filter_and_frame_scores(case):
    model, x = case
    expected = [posterior(model, x[: t + 1], t) for t in range(6)]
    assert_allclose(model.filter([x[:2], x])[1], expected, atol=1e-9)
    totals = [logsumexp(all_paths(model, x[: t + 1])[1]) for t in range(6)]
    assert_allclose(model.score_frames([x])[0].cumsum(), totals, rtol=1e-12)


@pytest.mark.parametrize("lag", [1, 3, 10])
def test_fixed_lag(case, lag):
    model, x = case
    stream = model.stream(lag)
    expected = [posterior(model, x[: t + lag + 1], t, t + lag > 5) for t in range(6)]
    for _ in range(2):
        rows = [stream.update(x[0]), stream.update(x[1:]), stream.flush()]
        assert_allclose(np.vstack(rows), expected, atol=1e-9)


def test_forecast(case):
    model, x = case
    means, stds, states = model.forecast([x], 2, return_std=True, return_proba=True)
    blank = np.vstack([x, np.full((2, 2), np.nan)])
    expected = np.array([posterior(model, blank[: t + 1], t) for t in (6, 7)])
    assert_allclose(states[0], expected, atol=1e-9)
    assert_allclose(means[0], expected @ model.means_, atol=1e-8)
    squares = expected @ (model.covariances_ + model.means_**2)
    assert_allclose(stds[0] ** 2, squares - means[0] ** 2, atol=1e-8)
    stream = model.stream(2)
    stream.update(x)
    assert_allclose(stream.forecast(2), means[0])


@pytest.mark.parametrize("cells", [1, 500_000])
def test_best_and_drawn_paths(case, cells, monkeypatch):
    monkeypatch.setattr(_paths, "_PIECE_CELLS", cells)
    model, x = case
    logs, digits = all_paths(model, x, ends=True)[1], 3 ** np.arange(5, -1, -1)
    (scores,), (paths,) = model.decode_nbest([x], 20)
    assert_allclose(scores, np.sort(logs[logs > -np.inf])[::-1][:20], rtol=1e-12)
    assert_allclose(logs[paths @ digits], scores, rtol=1e-12)
    assert len(np.unique(paths, axis=0)) == len(paths)
    drawn = model.sample_paths([x], 20_000, random_state=0)[0] @ digits
    assert logs[drawn].min() > -np.inf
    assert_allclose(np.bincount(drawn, minlength=729) / 2e4, softmax(logs), atol=0.012)


@pytest.mark.like_cases(3)
@pytest.mark.parametrize("covariance_type", ALL_COVARIANCE_TYPES)
def test_no_bit_depends_on_chunks_or_on_the_future(covariance_type):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 5)) + np.arange(500)[:, None] // 50 % 2
    model = GMMHMM(
        3, n_mix=2, covariance_type=covariance_type, max_iter=2, random_state=0
    ).fit([x])
    x[300:][rng.random((200, 5)) < 0.2] = np.nan
    filtered, scores = model.filter([x])[0], model.score_frames([x])[0]
    assert_allclose(scores.sum(), model.score_samples([x])[0])
    for lag, expected in (0, filtered), (4, model.stream(4).update(x)):
        stream, rows = model.stream(lag), []
        for chunk in np.split(x, [1, 2, 2, 9, 191, 193, 401, 402]):
            rows.append(stream.update(chunk))
            stream = pickle.loads(pickle.dumps(stream))
        assert_array_equal(np.vstack(rows), expected)
        assert_array_equal(stream.frame_scores_, scores[402:])
        assert stream.log_likelihood_ == scores.cumsum()[-1]
    for t, value in product([1, 101, 333], [np.nan, 1e9]):
        changed = np.vstack([x[:t], np.full((7, 5), value)])
        assert_array_equal(model.filter([x[:5], changed])[1][:t], filtered[:t])
        assert_array_equal(model.score_frames([x[:t]])[0], scores[:t])


def test_frames_of_mixed_columns():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=30), rng.poisson(2, 30), rng.choice(["up", "down"], 30)
    x = pd.DataFrame(dict(enumerate(columns)))
    streams = {"a": Stream(0), "b": Stream(1, "poisson"), "c": Stream(2, "categorical")}
    model = MultiStreamHMM(2, streams, random_state=0).fit([x])
    for rows in x.to_numpy().tolist(), [row for _, row in x.iterrows()]:
        stream = model.stream()
        filtered = np.vstack([stream.update(row) for row in rows])
        assert_array_equal(filtered, model.filter([x])[0])
        assert_allclose(stream.log_likelihood_, model.score([x]))


def test_mixture_forecast():
    model = GMMHMM.from_params(
        startprob=[1],
        transmat=[[1]],
        weights=[[0.25, 0.75]],
        means=1e8 + np.array([[[0], [4]]]),
        covariances=[[[1], [5]]],
    )
    means, stds = model.forecast([np.zeros(1)], return_std=True)
    assert_allclose([means.item() - 1e8, stds.item() ** 2], [3, 7])


@pytest.mark.parametrize("alphabet", ["abc", ["up", "down", "flat"], [5, 6, 7]])
def test_tokens_and_an_impossible_frame(alphabet):
    a, b, never = alphabet
    model = CategoricalHMM.from_params(
        startprob=[0.5, 0.5],
        transmat=[[0.9, 0.1], [0.2, 0.8]],
        emissionprob=[[1, 0, 0], [0, 1, 0]],
        alphabet=alphabet,
    )
    assert_allclose(model.forecast([[b, a]], 2), [[[0.9, 0.1, 0], [0.83, 0.17, 0]]])
    stream = model.stream()
    rows = [stream.update(token) for token in (a, never, None, b)]
    assert_allclose(np.vstack(rows), [[1, 0], [0.9, 0.1], [0.83, 0.17], [0, 1]])
    assert stream.log_likelihood_ == -np.inf
    assert model.decode_nbest([[never]])[1][0].shape == (0, 1)
    with pytest.raises(ValueError, match="Sequence 1 of X is impossible"):
        model.sample_paths([[a], [a, never]])


def test_stream_survives_bad_input_and_a_refit():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    model = GaussianHMM(2, random_state=0).fit([x])
    stream, expected = model.stream(), model.filter([x])[0]
    stream.update(x.iloc[0])
    model.fit([x + 9])
    for bad in x * np.inf, x[["b", "a"]], x.iloc[0][::-1], [1, 2, 3]:
        with pytest.raises(ValueError, match=r"infinity|feature"):
            stream.update(bad)
    assert_array_equal(stream.update(x[1:]), expected[1:])
    assert b"skgm.sequence._" not in pickle.dumps(stream)
    assert b"skgm._" not in pickle.dumps(stream)


def test_long_sequences_hold_no_whole_table():
    model = chain_model(np.eye(40)[0], (np.eye(40) + np.roll(np.eye(40), 1, 1)) / 2)
    x = model.sample(1, 100_000, random_state=0)[0][0]
    for use in (
        model.score_frames,
        model.forecast,
        model.sample_paths,
        model.decode_nbest,
    ):
        use([x[:9]])
        tracemalloc.start()
        use([x])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 0.5 * len(x) * 40 * 8


@pytest.mark.parametrize(
    ("startprob", "transmat", "end", "shares", "durations"),
    [
        ([1, 0], [[0.9, 0.1], [0.3, 0.7]], "any", [0.75, 0.25], [10, 10 / 3]),
        ([1, 0], [[0, 1], [1, 0]], "any", [0.5, 0.5], [1, 1]),
        ([1, 0], [[1, 1e-250], [3e-250, 1]], "any", [0.75, 0.25], [1e250, 1e250 / 3]),
        ([0.3, 0.7], np.eye(2), "any", [0.3, 0.7], [np.inf, np.inf]),
        ([1, 0], [[0.5, 0.5], [0, 0.875]], "last", [0.2, 0.8], [2, 8]),
        ([1, 0], [[0.5, 0.25], [0, 1]], "last", [0, 1], [2, np.inf]),
    ],
)
def test_long_run(startprob, transmat, end, shares, durations):
    model = chain_model(startprob, transmat, end=end)
    assert_allclose(model.stationary_distribution(), shares)
    assert_allclose(model.expected_durations(), durations)


@pytest.mark.parametrize("seed", range(10))
def test_reducible_chains_match_a_matrix_power(seed):
    rng = np.random.default_rng(seed)
    rows = rng.random((8, 8)) * (rng.random((8, 8)) < 0.17) + 0.5 * np.eye(8)
    rows /= rows.sum(axis=1, keepdims=True)
    start = rng.dirichlet(np.ones(8))
    assert_allclose(
        chain_model(start, rows).stationary_distribution(),
        start @ np.linalg.matrix_power(rows, 2**20),
        atol=1e-8,
    )


def test_refusals():
    model, X = chain_model([1, 0], [[0, 1], [0, 0]], end="last"), [np.zeros(1)]
    with pytest.raises(ValueError, match="must exit within 1 more"):
        model.forecast(X, 2)
    for use in model.forecast, model.decode_nbest, model.sample_paths:
        with pytest.raises(ValueError, match="over the limit"):
            use(X, 10**12)
        with pytest.raises(ValueError, match="at least 1"):
            use(X, 0)
    with pytest.raises(ValueError, match="over the limit"):
        model.stream(10**12)
