"""Approximate inference against enumeration."""

from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning

from skgm.graphical._inference._approximate import Gibbs, Loopy, MeanField

strict = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

SIZES = (2, 3, 2, 4, 2, 3, 1, 2)
TREE = [(1, 0), (2, 3, 1), (3,), (4, 3), (6, 5), (0,), ()]
LOOPS = [*TREE, (0, 4), (5, 2, 0), (4, 5)]
SAME, DIFFERENT = np.where([np.eye(2), 1 - np.eye(2)], 0, -np.inf)


def problem(seed, scopes, scale=1.0, zeros=0.0):
    """Return tables, the second of them by row, and four rows of evidence."""
    rng = np.random.default_rng(seed)
    shapes = [
        (4,) * (f == 1) + tuple(SIZES[v] for v in s) for f, s in enumerate(scopes)
    ]
    tables = [
        np.where(rng.random(s) < zeros * (len(s) > 1), -np.inf, rng.normal(0, scale, s))
        for s in shapes
    ]
    codes = np.where(rng.random((4, 8)) < 0.25, rng.integers(SIZES, size=(4, 8)), -1)
    return tables, codes


def enumerate_rows(scopes, tables, codes, sizes=SIZES):
    """Return the log weight of each joint state in each row."""
    grid = np.indices(sizes)
    weights = np.zeros((len(codes), *sizes))
    for i, row in enumerate(codes):
        for scope, table in zip(scopes, tables):
            table = table[i] if table.ndim > len(scope) else table
            weights[i] += table[tuple(grid[v] for v in scope)]
        for v in np.flatnonzero(row >= 0):
            weights[i][grid[v] != row[v]] = -np.inf
    return weights


def totals(weights):
    return logsumexp(weights.reshape(len(weights), -1), axis=1)


def marginal(weights, scope):
    shift = np.nan_to_num(totals(weights), neginf=0)
    joint = np.exp(weights.T - shift).T
    return np.einsum(joint, range(joint.ndim), [0, *(v + 1 for v in scope)])


@pytest.mark.parametrize(("scale", "zeros"), [(1, 0), (1, 0.5), (1000, 0.2), (0, 0.4)])
@strict
def test_loopy_is_exact_on_trees(scale, zeros):
    engine = Loopy(SIZES, TREE)
    for seed in range(10):
        tables, codes = problem(seed, TREE, scale, zeros)
        truth = enumerate_rows(TREE, tables, codes)
        values, marginals = engine.marginals(tables, codes)
        assert_allclose(values, totals(truth), atol=1e-9)
        for v, found in enumerate(marginals):
            assert_allclose(found, marginal(truth, [v]), atol=1e-9)
        weights = np.arange(4.0)
        for f, found in enumerate(engine.posteriors(tables, codes, weights)[1]):
            rows = marginal(truth, TREE[f])
            expected = rows if f == 1 else np.tensordot(weights, rows, 1)
            assert_allclose(found, expected, atol=1e-9)
        best, states = engine.most_probable(tables, codes)
        assert_allclose(best, truth.reshape(4, -1).max(axis=1), atol=1e-9)
        assert_allclose(best, [t[tuple(s)] for t, s in zip(truth, states)], atol=1e-9)


@strict
def test_loopy_gives_the_bethe_value_of_a_ring():
    # With no field, Bethe keeps only the larger eigenvalue of the transfer matrix.
    table = 0.7 * np.array([[1, -1], [-1, 1]])
    engine = Loopy([2] * 5, [(i, (i + 1) % 5) for i in range(5)])
    value = engine.log_partition([table] * 5, np.full((1, 5), -1))
    assert_allclose(value, 5 * np.log(2 * np.cosh(0.7)))


@strict
def test_damping_settles_an_oscillation():
    rng = np.random.default_rng(13)
    scopes = [*combinations(range(5), 2), *product(range(5))]
    tables = [rng.normal() * np.array([[1, -1], [-1, 1]]) for _ in range(10)]
    tables += list(rng.normal(0, 0.2, (5, 2)))
    codes = np.full((2, 5), -1)
    with pytest.warns(ConvergenceWarning, match="did not converge for 2 of 2 rows"):
        Loopy([2] * 5, scopes, damping=0).marginals(tables, codes)
    Loopy([2] * 5, scopes, damping=0.7).marginals(tables, codes)


@pytest.mark.parametrize("zeros", [0, 0.3])
def test_mean_field_is_a_lower_bound(zeros):
    for seed in range(10):
        tables, codes = problem(seed, LOOPS, zeros=zeros)
        truth = enumerate_rows(LOOPS, tables, codes)
        bounds, marginals = MeanField(SIZES, LOOPS).marginals(tables, codes)
        assert (bounds <= totals(truth) + 1e-9).all()
        for i in np.flatnonzero(np.isfinite(totals(truth))):
            q = np.prod(np.meshgrid(*[m[i] for m in marginals], indexing="ij"), axis=0)
            held = q > 0
            assert_allclose(bounds[i], q[held] @ (truth[i][held] - np.log(q[held])))


@strict
def test_mean_field_is_tight_for_independent_variables():
    table = np.add.outer([0.0, 1.0], [0.5, -1.0, 2.0])
    bound = MeanField((2, 3), [(0, 1)]).log_partition([table], np.full((1, 2), -1))
    assert_allclose(bound, logsumexp(table))


@pytest.mark.parametrize("zeros", [0, 0.1])
@strict
def test_gibbs_converges(zeros):
    tables, codes = problem(0, LOOPS, zeros=zeros)
    truth = enumerate_rows(LOOPS, tables, codes)
    engine = Gibbs(SIZES, LOOPS, n_sweeps=5000)
    for v, found in enumerate(engine.marginals(tables, codes)[1]):
        assert_allclose(found, marginal(truth, [v]), atol=0.015)
    found = engine.posteriors(tables, codes)[1][1]
    assert_allclose(found, marginal(truth, LOOPS[1]), atol=0.015)


@strict
def test_draws_follow_the_distribution():
    scopes, sizes = [(0, 1), (1, 2), (2, 0)], (2, 2, 2)
    tables = [SAME, *np.random.default_rng(0).normal(size=(2, 2, 2))]
    codes = np.full((2000, 3), -1)
    draws = Gibbs(sizes, scopes, n_sweeps=100).sample(tables, codes, 0)[1]
    truth = marginal(enumerate_rows(scopes, tables, codes[:1], sizes), range(3))
    counts = np.bincount(draws @ [4, 2, 1], minlength=8)
    assert_allclose(counts / 2000, truth.ravel(), atol=0.03)


def test_gibbs_depends_only_on_the_seed_and_the_row(monkeypatch):
    tables, codes = problem(0, LOOPS)
    tables[1] = tables[1][0]

    def run(threads, rows, seed=0):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        return np.hstack(Gibbs(SIZES, LOOPS, seed=seed).marginals(tables, rows)[1])

    assert_array_equal(run("1", codes)[1:], run("3", codes[1:]))
    assert (run("1", codes) != run("1", codes, seed=1)).any()


@pytest.mark.parametrize("method", [Loopy, MeanField, Gibbs])
def test_zeros_decide_what_is_possible(method):
    engine, seen = method(SIZES, LOOPS, n_sweeps=10), set()
    for seed in range(20):
        tables, codes = problem(seed, LOOPS, zeros=0.4)
        truth = enumerate_rows(LOOPS, tables, codes)
        possible = np.isfinite(totals(truth))
        seen.update(possible)
        values, marginals = engine.marginals(tables, codes)
        assert_array_equal(np.isfinite(values), possible)
        assert_allclose([m.sum(axis=1) for m in marginals], [1.0 * possible] * 8)
        for _, states in (
            engine.most_probable(tables, codes),
            engine.sample(tables, codes, 0),
        ):
            assert_array_equal(states[~possible], codes[~possible])
            found = [t[tuple(s)] for t, s in zip(truth, states)]
            assert_array_equal(np.isfinite(found), possible)
    assert seen == {True, False}


@pytest.mark.parametrize("method", [Loopy, MeanField, Gibbs])
def test_a_contradiction_round_a_loop_is_found(method):
    engine = method((2, 2, 2), [(0, 1), (1, 2), (2, 0)])
    assert engine.log_partition([DIFFERENT] * 3, np.full((1, 3), -1)) == -np.inf


def test_a_hopeless_search_is_refused():
    engine = Loopy([10] * 11, list(combinations(range(11), 2)))
    table = np.where(np.eye(10), -np.inf, 0)
    with pytest.raises(ValueError, match="cannot tell whether row 0 is possible"):
        engine.log_partition([table] * 55, np.full((1, 11), -1))


@pytest.mark.parametrize(
    ("method", "message"), [(MeanField, "Zeros in the tables"), (Gibbs, "disagree")]
)
def test_a_method_trapped_by_zeros_says_so(method, message):
    engine = method([2] * 6, [(i, i + 1) for i in range(5)])
    with pytest.warns(ConvergenceWarning, match=message):
        engine.marginals([SAME] * 5, np.full((1, 6), -1))


@pytest.mark.parametrize("option", [{"damping": 1}, {"max_iter": 0}, {"n_sweeps": 0}])
def test_bad_options(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        Loopy((2,), [(0,)], **option)
