"""The blocked loops against NumPy, at sizes that fill their blocks and that do not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from skgm._chains import MarkovChain
from skgm._chains._trellis import Graph, LogTrellis, ScaledTrellis
from skgm._data import Sequences
from skgm._emissions import Categorical
from skgm._jit import gaussian
from skgm._models import ChainModel, SymbolChainModel

sizes = pytest.mark.parametrize(("n_rows", "size"), [(1, 1), (4, 8), (5, 14), (39, 39)])


@sizes
@pytest.mark.parametrize("shape", [np.array, np.tril, np.triu, np.zeros_like])
def test_scores(n_rows, size, shape):
    rng = np.random.default_rng(0)
    frames, centre = rng.normal(size=(500, size)), rng.normal(size=size)
    whiteners, shifts = rng.normal(size=(3, n_rows, size)), rng.normal(size=(3, n_rows))
    whiteners, constants = shape(whiteners), rng.normal(size=3)
    white = whiteners @ (frames - centre).T - shifts[..., None]
    spans = gaussian.spans_of(whiteners)
    assert_allclose(
        gaussian.whitened_scores(frames, centre, whiteners, spans, shifts, constants),
        constants[:, None] - (white**2).sum(axis=1) / 2,
        atol=1e-11,
    )


@pytest.mark.parametrize("size", [1, 8, 14, 39, 100])
def test_moments_ignore_frames_of_no_weight(size):
    rng = np.random.default_rng(0)
    frames, means = rng.normal(size=(500, size)), rng.normal(size=(3, size))
    shares, gaps = rng.random((3, 500)), frames - means[:, None]
    frames[3, 0], shares[:, 3] = np.nan, 0
    shares[1, :200] = shares[2, ::2] = 0
    segments, second = np.array([0, 150, 500]), np.zeros((2, 3, size, size))
    first = gaussian.full_moments(frames, shares, segments, means, second)
    for k, part in enumerate([slice(150), slice(150, None)]):
        weighted = shares[:, part, None] * gaps[:, part]
        assert_allclose(first[k], weighted.sum(axis=1), atol=1e-11)
        assert_allclose(second[k], weighted.mT @ gaps[:, part], atol=1e-11)


@pytest.mark.like_cases
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(("n_gaussians", "size"), [(1, 1), (5, 7), (9, 8), (57, 27)])
def test_expansions(n_gaussians, size, full):
    rng = np.random.default_rng(0)
    frames, centre = rng.normal(size=(300, size)), rng.normal(size=size)
    x, (i, j) = frames - centre, np.triu_indices(size)
    terms = np.column_stack([np.ones(300), x, x[:, i] * x[:, j] if full else x * x])
    weights = rng.normal(size=(n_gaussians, terms.shape[1]))
    scores = gaussian.expanded_scores(frames, centre, full, weights)
    assert_allclose(scores, weights @ terms.T, atol=1e-11)

    shares, shifts = rng.random(scores.shape), rng.normal(size=(n_gaussians, size))
    counts, first, second = gaussian.expanded_moments(
        frames, centre, full, shares, np.array([0, 1, 300]), shifts
    )
    for k, part in enumerate([slice(1), slice(1, None)]):
        gaps = x[part] - shifts[:, None]
        weighted = shares[:, part, None] * gaps
        squares = weighted.mT @ gaps if full else (weighted * gaps).sum(axis=1)
        assert_allclose(counts[k], shares[:, part].sum(axis=1))
        assert_allclose(first[k], weighted.sum(axis=1), atol=1e-10)
        assert_allclose(second[k], squares.reshape(n_gaussians, -1), atol=1e-10)


@pytest.mark.parametrize("n_states", [2, 7, 9, 32, 43])
def test_scaled_recursions_match_the_log_domain(n_states):
    rng = np.random.default_rng(0)
    graph = Graph(rng.dirichlet(np.ones(n_states), n_states))
    offsets, weights = np.cumsum([0, 1, 2, 129, 130, 300]), rng.random(5)
    table = rng.normal(0, 5, (n_states, offsets[-1]))
    start = np.log(rng.dirichlet(np.ones(n_states)))
    scaled = ScaledTrellis(graph, table, offsets, start)
    logs = LogTrellis(graph, table, offsets, start)
    assert scaled.exact
    assert_allclose(scaled.last, logs.last, atol=1e-10)
    final = softmax(logs.last, axis=1)
    for ours, expected in zip(
        *(t.backward(final, weights, False) for t in (scaled, logs))
    ):
        assert_allclose(ours, expected, atol=1e-10)


@pytest.mark.parametrize("exits", [False, True])
@pytest.mark.parametrize("n_states", [2, 9, 43])
def test_symbol_counts_match_the_general_way(n_states, exits):
    rng = np.random.default_rng(0)
    rows = rng.dirichlet(np.ones(n_states + exits), n_states)
    chain = MarkovChain(
        rng.dirichlet(np.ones(n_states)), rows[:, :n_states], rows[:, -1] * exits
    )
    emission = Categorical(rng.dirichlet(np.ones(6), n_states))
    offsets = np.cumsum([0, 300, 2, 127, *[1] * 200, 40])
    codes = rng.choice([*range(6), np.nan], (offsets[-1], 1))
    block = Sequences(codes, offsets, rng.random(len(offsets) - 1), True)
    ours = SymbolChainModel(chain, emission)._scaled_statistics(block)
    for name, expected in ChainModel(chain, emission).statistics(block).items():
        assert_allclose(ours[name], expected, atol=1e-10, err_msg=name)
