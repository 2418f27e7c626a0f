"""Nodes, and the discrete distributions that they describe."""

import itertools

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

from skgm.graphical import Node
from skgm.graphical._local_set import make_locals
from skgm.graphical._nodes import check_structure, first_frame

A, B, S = Node("a", states=["x", "y"]), Node("b", states=3), Node("s", states=3)
SAME = Node("same", ["b", "a"])
KINDS = {
    "table": Node("c", ["a", "b"], 2),
    "tree": Node("c", ["a", "b"], 2, tree=True),
    "small tree": Node("c", ["a", "b"], 2, tree=3),
    "own tree": Node("c", ["a", "b"], 2, tree=DecisionTreeClassifier(max_depth=1)),
    "switch": Node("c", states=2, switch="s", cases=["a", SAME, SAME]),
}


def build(*nodes, **settings):
    checked = check_structure(nodes, dynamic=True)
    return make_locals(checked, {n: v.states for n, v in checked.items()}, **settings)


@pytest.mark.parametrize(
    "structure",
    [
        {"c": ["a", "b"], "b": "a"},
        [("a", "c"), ("b", "c"), ["a", "b"]],
        nx.DiGraph([("a", "c"), ("b", "c"), ("a", "b")]),
        [Node("c", "a"), ("b", "c"), Node("b", "a"), Node("a")],
    ],
)
def test_every_form_gives_the_same_nodes_with_parents_first(structure):
    found = [(n, node.parents) for n, node in check_structure(structure).items()]
    assert found == [("a", ()), ("b", ("a",)), ("c", ("a", "b"))]


def test_checking_changes_no_given_node_and_can_be_repeated():
    given = [A, B, S, KINDS["switch"]]
    before = repr(clone(given))
    once = check_structure(given)
    assert repr(given) == before
    assert repr(check_structure(list(once.values()))) == repr(once)


def coin(**settings):
    return Node("c", "a", 2, **settings)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([Node("p", "q", 2), Node("q", "p", 2)], "cycle: 'p' -> 'q' -> 'p'"),
        ([Node("p", "p", 2)], "cycle: 'p' -> 'p'"),
        ([Node("c", "typo", 2)], "'c' has the unknown parent 'typo'"),
        ([A], "repeats the node 'a'"),
        ([Node("c", ["a", "a"], 2)], "repeats the parent 'a'"),
        ([Node("c", states=[1, 1])], "repeats the state 1"),
        ([Node("c", [("a", 1)], 2)], "later frame"),
        ([Node("c", "a")], "needs the states of 'c'"),
        ([coin(table=[[0.5, 0.5], [0.5, 0.4]])], "sums to 0.9 given a=y"),
        ([coin(table=[0.5, 0.5])], r"shape \(2,\), but needs \(2, 2\)"),
        ([coin(table=[[2, -1], [1, 0]])], "negative"),
        ([coin(function=lambda a: 7)], "unknown state 7 given a=x"),
        ([coin(function=lambda a: [0])], r"unknown state \[0\] given a=x"),
        ([coin(function={"x": 0})], "no value given a=y"),
        ([coin(function={"x": 0, "y": 0, "z": 1})], "unknown state.*'z'"),
        ([coin(function=[0, 1], tree=True)], "takes no tree"),
        ([coin(frozen=True)], "frozen, so it needs a table"),
        ([coin(n_mix=2)], "takes no n_mix"),
        ([coin(emission="gaussian")], "takes no states"),
        ([coin(conditional=True)], "takes no parents"),
        ([coin(initial=0)], "takes no initial"),
        ([coin(switch="a")], "both switch and cases"),
        ([coin(switch="a", cases={"x": []})], "no case.*'y'"),
        ([coin(switch="a", cases={"x": [], "y": [], "z": []})], "unknown state.*'z'"),
        ([coin(share="k"), Node("d", "a", 3, share="k")], "shapes"),
        ([Node("c", "d", 10**4), Node("d", states=10**4)], "100,000,000 cells"),
        ([Node("c", states=10**12)], "1,000,000,000,000 states"),
    ],
)
def test_errors_name_their_cause(nodes, message):
    with pytest.raises(ValueError, match=message):
        build(A, *nodes)


def test_a_static_graph_refuses_lags():
    with pytest.raises(ValueError, match="needs a DynamicBayesianNetwork"):
        check_structure([Node("q", ("q", -1), 2)])


def test_rounding_is_scaled_away():
    assert_allclose(build(Node("c", states=3, table=[0.33] * 3))["c"].table, 1 / 3)


def test_a_table_adds_its_prior_and_keeps_its_zeros():
    node = Node("c", "a", 3, table=[[0.5, 0.5, 0], [0.2, 0.3, 0.5]])
    local = build(A, node, prior=1)["c"].update(np.array([[3.0, 0, 0], [0, 0, 0]]))
    assert_allclose(local.table, [[0.8, 0.2, 0], [1 / 3] * 3])
    assert local.n_parameters == 3


def test_frozen_tables_stay():
    local = build(Node("c", states=2, table=[0.1, 0.9], frozen=True), prior=1)["c"]
    assert_array_equal(local.update(np.array([5.0, 0])).table, [0.1, 0.9])
    assert local.n_parameters == 0


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: "on" if (a, b) == ("y", 1) else "off",
        dict.fromkeys(itertools.product("xy", range(3)), "off") | {("y", 1): "on"},
        [["off"] * 3, ["off", "on", "off"]],
    ],
)
def test_functions(function):
    table = build(A, B, Node("c", ["a", "b"], ["on", "off"], function=function))[
        "c"
    ].table
    assert_array_equal(table[..., 0], [[0, 0, 0], [0, 1, 0]])
    assert_array_equal(table.sum(axis=-1), 1)


def test_shared_nodes_pool_their_counts():
    shared = build(Node("p", states=2, share="k"), Node("q", states=2, share="k"))
    shared = shared.updated({"p": np.array([3.0, 0]), "q": np.array([0, 1.0])})
    assert_allclose([shared["p"].table, shared["q"].table], [[0.75, 0.25]] * 2)
    assert shared.n_parameters == 1


def test_cases_pool_over_what_they_ignore():
    local = build(A, B, S, KINDS["switch"])["c"]
    counts = np.random.default_rng(0).random((3, 2, 3, 2))
    table = local.update(counts).table
    for s, a, b in np.ndindex(3, 2, 3):
        own = counts[1:, a, b] if s else counts[0, a]
        assert_allclose(table[s, a, b], own.sum(axis=0) / own.sum())
    assert local.n_parameters == 2 + 6


def test_a_case_has_its_own_order_of_axes():
    table = np.random.default_rng(0).dirichlet([1, 1], (3, 2))
    case = Node("given", ["b", "a"], table=table)
    local = build(A, B, S, Node("c", states=2, switch="s", cases=["a", case, []]))["c"]
    assert_allclose(local.table[1], table.swapaxes(0, 1))


def test_a_tree_finds_the_contexts_and_fills_in_unseen_ones():
    counts = np.array([[[90, 10], [88, 12], [0, 0]], [[20, 80], [70, 30], [22, 78]]])
    local = build(A, B, KINDS["tree"])["c"].update(counts.astype(float))
    assert_allclose(local.table[..., 0], [[0.89] * 3, [0.21, 0.7, 0.21]])
    assert local.n_parameters == 3


@pytest.mark.parametrize("kind", KINDS)
def test_updates_never_lower_the_objective(kind):
    rng = np.random.default_rng(0)
    local = build(A, B, S, KINDS[kind], prior=0.5)["c"]
    local = local.update(np.ones(local.table.shape))
    for _ in range(30):
        counts = 30 * rng.random(local.table.shape) ** 3
        old, local = local, local.update(counts)
        before, after = (
            (counts * np.log(d.table)).sum() + d.log_prior() for d in (old, local)
        )
        assert after >= before - 1e-9


@pytest.mark.parametrize("kind", KINDS)
def test_the_table_alone_restores_a_distribution_and_its_gradient(kind):
    rng = np.random.default_rng(0)
    start = build(A, B, S, KINDS[kind])["c"]
    fitted = start.update(200 * rng.random(start.table.shape) ** 2)
    local = build(A, B, S, KINDS[kind], tables={"c": fitted.table})["c"]
    assert local.n_parameters == fitted.n_parameters
    # A logit moves the cells that are tied to it, which are those of equal value.
    counts, table, slopes = rng.random(start.table.shape), local.table, []
    for value in np.unique(table):
        moved = [table * np.exp(step * (table == value)) for step in (1e-6, -1e-6)]
        up, down = (
            (counts * np.log(t / t.sum(-1, keepdims=True))).sum() for t in moved
        )
        slopes.append((up - down) / 2e-6)
    parameters = local.parameters("c", "", lambda _: counts[None])
    gradient = np.hstack([p.derivatives({})[0] for p in parameters])
    assert_allclose(np.sort(gradient), np.sort(slopes), atol=1e-7)
    assert len({k for p in parameters for k in p.column_labels([])}) == len(gradient)


@pytest.mark.parametrize(
    ("initial", "expected"),
    [
        (None, [[0.5, 0.5]] * 2),
        ("v", [0, 1]),
        ([0.2, 0.8], [0.2, 0.8]),
        (Node("first", "a", function=["v", "u"]), [[0, 1], [1, 0]]),
    ],
)
def test_first_frames(initial, expected):
    node = Node("q", [("q", -1), "a"], ["u", "v"], initial=initial)
    first = first_frame(check_structure([A, node], dynamic=True)["q"])
    assert_array_equal(build(A, first)["q"].table, expected)
