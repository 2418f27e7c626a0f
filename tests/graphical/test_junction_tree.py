"""Exact inference against enumeration and closed forms."""

import itertools

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from skgm.graphical._inference._engines import make_engine
from skgm.graphical._inference._factor_graph import log_table
from skgm.graphical._inference._junction_tree import _format_bytes
from skgm.graphical._inference._triangulate import (
    _min_fill,
    junction_tree,
    moralize,
    triangulate,
)


def random_problem(seed, n_rows=5, spread=1.0):
    rng = np.random.default_rng(seed)
    cards = rng.integers(1, 4, rng.integers(1, 9))
    scopes = [
        tuple(rng.permutation(len(cards))[: rng.integers(0, 5)])
        for _ in range(rng.integers(0, 12))
    ]
    tables = []
    for scope in scopes:
        shape = (n_rows,) * (rng.random() < 0.3) + tuple(cards[list(scope)])
        values = spread * rng.normal(size=shape)
        tables.append(np.where(rng.random(shape) < 0.1 * (seed % 2), -np.inf, values))
    codes = rng.integers(0, cards, (n_rows, len(cards)))
    codes[rng.random(codes.shape) < rng.choice([0, 0.7, 1, 1], len(cards))] = -1
    codes[0] = np.maximum(codes[0], 0)
    return cards, scopes, tables, codes


def enumerate_row(cards, scopes, tables, codes, row):
    """Return every completion of a row, and its log product of factors."""
    choices = [range(n) if code < 0 else [code] for n, code in zip(cards, codes[row])]
    states = np.array(list(itertools.product(*choices)))
    logs = np.zeros(len(states))
    for scope, table in zip(scopes, tables):
        own = table[row] if table.ndim > len(scope) else table
        logs += own[tuple(states[:, v] for v in scope)]
    return states, logs


def assert_exact(engine, cards, scopes, tables, codes):
    weights = np.linspace(0.5, 2, len(codes))
    totals, marginals = engine.marginals(tables, codes)
    also, posteriors = engine.posteriors(tables, codes, weights)
    peaks, best = engine.most_probable(tables, codes)
    _, drawn = engine.sample(tables, codes, 0)
    assert_array_equal(also, totals)
    assert_array_equal(engine.log_partition(tables, codes), totals)
    expected = [np.zeros(table.shape) for table in tables]
    for row in range(len(codes)):
        states, logs = enumerate_row(cards, scopes, tables, codes, row)
        assert_allclose(peaks[row], logs.max(), rtol=1e-12, atol=1e-12)
        if logs.max() == -np.inf:
            assert totals[row] == -np.inf
            assert not any(marginal[row].any() for marginal in marginals)
            assert_array_equal([best[row], drawn[row]], [codes[row]] * 2)
            continue
        assert_allclose(totals[row], logsumexp(logs), rtol=1e-12, atol=1e-12)
        assert logs[(states == best[row]).all(axis=1)].item() == logs.max()
        assert logs[(states == drawn[row]).all(axis=1)].item() > logs.max() - 40
        shares = np.exp(logs - logsumexp(logs))
        for v, marginal in enumerate(marginals):
            right = np.bincount(states[:, v], shares, cards[v])
            assert_allclose(marginal[row], right, rtol=1e-9, atol=1e-290)
        for scope, table in zip(scopes, expected):
            by_row = table.ndim > len(scope)
            for state, share in zip(states, shares):
                index = (row,) * by_row + tuple(state[list(scope)])
                table[index] += share * (1 if by_row else weights[row])
    for posterior, right in zip(posteriors, expected):
        assert posterior.shape == right.shape
        assert_allclose(posterior, right, rtol=1e-9, atol=1e-290)


@pytest.mark.like_cases
@pytest.mark.parametrize("spread", [1, 1000])
@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_equal_enumeration(seed, spread):
    cards, scopes, tables, codes = random_problem(seed, spread=spread)
    assert_exact(make_engine("exact", cards, scopes), cards, scopes, tables, codes)


def pairwise(graph, n_states=2, seed=0):
    rng = np.random.default_rng(seed)
    graph = nx.convert_node_labels_to_integers(graph)
    scopes = list(graph.edges)
    tables = list(rng.normal(size=(len(scopes), n_states, n_states)))
    return [n_states] * len(graph), scopes, tables


@pytest.mark.parametrize(
    "graph", [nx.complete_graph(8), nx.grid_2d_graph(3, 3), nx.petersen_graph()]
)
def test_graphs_with_loops_equal_enumeration(graph):
    cards, scopes, tables = pairwise(graph)
    codes = np.full((2, len(cards)), -1)
    codes[1, :2] = 1
    assert_exact(make_engine("exact", cards, scopes), cards, scopes, tables, codes)


def test_rows_do_not_depend_on_their_tile_or_thread(monkeypatch):
    cards, scopes, tables = pairwise(nx.grid_2d_graph(6, 6))
    rng = np.random.default_rng(0)
    codes = rng.integers(-1, 2, (3001, 36))
    scopes, tables = [*scopes, (7, 0)], [*tables, rng.normal(size=(3001, 2, 2))]
    engine = make_engine("exact", cards, scopes)
    results = []
    for n_threads in "1", "3":
        monkeypatch.setenv("OMP_NUM_THREADS", n_threads)
        totals, posteriors = engine.posteriors(tables, codes)
        results.append([totals, *posteriors, engine.sample(tables, codes, 0)[1]])
    for one, other in zip(*results):
        assert_array_equal(one, other)
    assert_allclose(posteriors[0].sum(), len(codes))
    for row in 0, 63, 64, 1700, 3000:
        alone, parts = engine.posteriors([*tables[:-1], tables[-1][row]], codes[[row]])
        assert_allclose(totals[row], alone[0], rtol=1e-13)
        assert_allclose(posteriors[-1][row], parts[-1], rtol=1e-12)


def test_samples_follow_the_joint_posterior():
    cards, scopes, tables = pairwise(
        nx.disjoint_union(nx.cycle_graph(5), nx.path_graph(2))
    )
    tables[0][0, 1] = -np.inf
    codes = np.tile([-1, -1, -1, -1, -1, 1, -1], (100_000, 1))
    _, drawn = make_engine("exact", cards, scopes).sample(tables, codes, 0)
    states, logs = enumerate_row(cards, scopes, tables, codes, 0)
    expected = len(codes) * np.exp(logs - logsumexp(logs))
    bits = 2 ** np.arange(7)
    seen = np.bincount(drawn @ bits, minlength=128)[states @ bits]
    assert seen.sum() == len(codes)
    assert np.all(abs(seen - expected) <= 4.5 * np.sqrt(expected))


def test_a_state_that_would_underflow_can_still_win():
    # Along a chain of copies, 1,000 findings favour state 0 and then 1,001 state 1.
    n = 2001
    scopes = [(v, v + 1) for v in range(n - 1)] + [(v,) for v in range(n)]
    finding = np.log([0.9, 0.1])
    tables = (
        [log_table(np.eye(2))] * (n - 1) + [finding] * 1000 + [finding[::-1]] * 1001
    )
    engine, codes = make_engine("exact", [2] * n, scopes), np.full((1, n), -1)
    totals, marginals = engine.marginals(tables, codes)
    assert_allclose(totals, 1000 * np.log(0.09), rtol=1e-12)
    assert_allclose(np.vstack(marginals), [[0.1, 0.9]] * n, rtol=1e-8)
    assert engine.most_probable(tables, codes)[1].all()


@pytest.mark.parametrize("shape", [(2,), (1, 2)])
def test_a_huge_constant_does_not_round_away_the_rest(shape):
    engine = make_engine("exact", [2], [(0,), (0,)])
    tables = [np.log([0.3, 0.7]), np.full(shape, -1e18)]
    assert_allclose(engine.marginals(tables, np.array([[-1]]))[1][0], [[0.3, 0.7]])


def test_chosen_marginals_and_no_rows():
    cards, scopes, tables = pairwise(nx.cycle_graph(4), 3)
    engine, codes = make_engine("exact", cards, scopes), np.array([[-1, 2, -1, -1]])
    every = engine.marginals(tables, codes)[1]
    chosen = engine.marginals(tables, codes, [3, 1, 3])[1]
    assert_array_equal(chosen, [every[3], every[1], every[3]])
    assert engine.marginals(tables, codes[:0])[1][0].shape == (0, 3)
    assert not np.any(engine.posteriors(tables, codes[:0])[1])


def test_a_dense_graph_with_few_gaps_a_row_needs_no_large_tree():
    cards, scopes, tables = pairwise(nx.complete_graph(40))
    codes = np.random.default_rng(0).integers(0, 2, (24, 40))
    for row in range(20):
        codes[row, [row, row + 20]] = -1
    assert_exact(make_engine("exact", cards, scopes), cards, scopes, tables, codes)


def test_a_huge_tree_is_refused_with_its_size():
    cards, scopes, tables = pairwise(nx.complete_graph(44))
    engine = make_engine("exact", cards, scopes)
    with pytest.raises(MemoryError, match=r"128 TiB.* 44 .*1 GiB.*loopy.*mean.*Gibbs"):
        engine.log_partition(tables, np.full((3, 44), -1))


def test_a_size_beyond_floats_is_still_reported():
    assert _format_bytes(8 * 10**320) == "8.0e+320 bytes"


@pytest.mark.parametrize("seed", range(10))
def test_cliques_are_maximal_and_form_a_junction_tree(seed):
    graph = nx.gnm_random_graph(40, 30 + 8 * seed, seed=seed)
    cards = np.random.default_rng(seed).integers(2, 5, 40).tolist()
    cliques = junction_tree(triangulate(graph, cards))
    members = [frozenset(c.separator + c.residual) for c in cliques]
    filled = moralize(graph, members)
    assert nx.is_chordal(filled)
    assert all(filled.has_edge(*edge) for edge in graph.edges)
    assert set(members[:-1]) == set(map(frozenset, nx.find_cliques(filled)))
    assert sorted(v for c in cliques for v in c.residual) == sorted(graph)
    for index, clique in enumerate(cliques[:-1]):
        assert clique.parent > index
        assert set(clique.separator) == members[index] & members[clique.parent]


@pytest.mark.parametrize("seed", range(5))
def test_updated_fill_scores_equal_fresh_ones(seed):
    graph = nx.gnm_random_graph(25, 60, seed=seed)
    weights = np.random.default_rng(seed).integers(1, 5, 25).tolist()

    def fill(v):
        pairs = nx.non_edges(left.subgraph(left[v]))
        return sum(weights[a] * weights[b] for a, b in pairs)

    left = graph.copy()
    for v, others in _min_fill(graph, weights):
        assert others == set(left[v])
        assert fill(v) == min(map(fill, left))
        left.add_edges_from(itertools.combinations(others, 2))
        left.remove_node(v)
    assert not left


def test_a_long_grid_gets_its_treewidth():
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(10, 100))
    assert max(len(others) for _, others in triangulate(graph, [2] * 1000)) == 10


@pytest.mark.parametrize(
    ("table", "codes", "message"),
    [
        ([0.0, np.nan], [[-1]], "NaN or infinity"),
        ([0.0, np.inf], [[-1]], "NaN or infinity"),
        ([0.0] * 3, [[-1]], "factor 0 has shape"),
        ([0.0] * 2, [[2]], "no state 2"),
        ([0.0] * 2, [[0, 0]], "codes has shape"),
    ],
)
def test_bad_input_is_named(table, codes, message):
    with pytest.raises(ValueError, match=message):
        make_engine("exact", [2], [(0,)]).log_partition([table], codes)
