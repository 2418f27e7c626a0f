"""Markov networks against enumeration and the data's own counts."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from skgm.graphical import MarkovNetwork

RING = [("a", "b"), ("b", "c"), ("c", "d"), ("d", "a")]
SIZES = {"a": 2, "b": 3, "c": 2, "d": 2}
METHODS = ["exact", "loopy", "mean-field", "gibbs"]


def random_network(cliques=RING, scale=1.0, **params):
    rng = np.random.default_rng(0)
    return MarkovNetwork.from_params(
        {c: np.exp(rng.normal(0, scale, [SIZES[n] for n in c])) for c in cliques},
        **params,
    )


def weights(model):
    formula = ",".join(map("".join, model.potentials_))
    return np.einsum(formula + "->abcd", *model.potentials_.values())


def joint(model):
    return weights(model) / weights(model).sum()


def frequencies(X):
    counts = np.zeros(list(SIZES.values()))
    np.add.at(counts, tuple(X[list("abcd")].to_numpy().T), 1 / len(X))
    return counts


@pytest.fixture(scope="module")
def data():
    return random_network().sample(4000, random_state=0)


def test_questions_equal_enumeration():
    model = random_network([*RING, ("a", "c", "b"), ("d",)])
    p = joint(model)
    assert_allclose(model.log_partition_, np.log(weights(model).sum()))
    X = pd.DataFrame({"a": [0, 1], "c": [1, None]})
    assert_allclose(model.score_samples(X), np.log([p[0, :, 1].sum(), p[1].sum()]))
    expected = np.einsum("bcd,d->b", p[1], [0.2, 0.7])
    found = model.query("b", {"a": 1, "d": {0: 0.2, 1: 0.7}})["b"]
    assert_allclose(list(found.values()), expected / expected.sum())
    best = model.most_probable({"a": 0})
    assert p[tuple(best[n] for n in "abcd")] == p[0].max()


@pytest.mark.parametrize("inference", METHODS)
def test_every_method_serves_the_estimator(inference):
    model = random_network(scale=0.3, inference=inference)
    p = joint(model)
    assert_allclose(model.log_partition_, np.log(weights(model).sum()), atol=0.15)
    found = model.query("b", {"c": 0})["b"]
    expected = p[:, :, 0].sum(axis=(0, 2)) / p[:, :, 0].sum()
    assert_allclose(list(found.values()), expected, atol=0.04)
    assert_allclose(frequencies(model.sample(1000, random_state=0)), p, atol=0.03)


def test_fitted_marginals_match_the_data(data):
    model = MarkovNetwork(RING, alpha=0, tol=1e-7).fit(data)
    assert model.converged_
    for edge in RING:
        formula = "abcd->" + "".join(edge)
        expected = np.einsum(formula, frequencies(data))
        assert_allclose(np.einsum(formula, joint(model)), expected, atol=1e-6)
    assert_allclose(joint(model), joint(random_network()), atol=0.015)
    assert_allclose(model.history_[-1], model.score(data))
    assert (np.diff(model.history_) >= 0).all()
    # 5 for the nodes, and 2 + 2 + 1 + 1 for the edges.
    assert_allclose(model.aic(data), -2 * len(data) * model.score(data) + 2 * 11)


@pytest.mark.parametrize("missing", [0, 0.02])
def test_approximate_fit_is_consistent(missing):
    cliques = [("a", "b", "c"), ("b", "c", "d"), ("a", "d")]
    truth = random_network(cliques)
    X = truth.sample(40_000, random_state=0)
    X = X.mask(np.random.default_rng(1).random(X.shape) < missing)
    model = MarkovNetwork(cliques, inference="gibbs").fit(X)
    assert model.converged_
    assert_allclose(joint(model), joint(truth), atol=0.006)


def test_approximate_fit_with_many_gaps_is_exact_on_a_tree(data):
    data = data.mask(np.random.default_rng(1).random(data.shape) < 0.3)
    fits = [MarkovNetwork(RING[:3], inference=m).fit(data) for m in METHODS]
    for fit in fits[1:]:
        assert_allclose(joint(fit), joint(fits[0]), atol=1e-3)


def test_values_missing_at_random_do_not_bias_the_fit(data):
    lost = (data["a"] == 1) & (np.arange(len(data)) % 3 > 0)
    model = MarkovNetwork(RING).fit(data.assign(b=data["b"].mask(lost)))
    assert_allclose(joint(model), frequencies(data), atol=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_a_hidden_node_is_learned(seed):
    rng = np.random.default_rng(0)
    X = (rng.random((600, 1)) < 0.4) ^ (rng.random((600, 5)) < 0.1)
    star = [("h", k) for k in range(5)]
    model = MarkovNetwork(star, states={"h": 2}, random_state=seed).fit(X)
    ones = X.sum(axis=1)
    truth = 0.4 * 0.9**ones * 0.1 ** (5 - ones) + 0.6 * 0.1**ones * 0.9 ** (5 - ones)
    assert 0 < model.score(X) - np.log(truth).mean() < 0.03


def test_forms_of_structure_agree(data):
    forms = RING, nx.Graph(RING), [*map(set, RING), ["b", "a"]], np.array(RING)
    scores = [MarkovNetwork(s).fit(data).score(data) for s in forms]
    assert_allclose(scores, scores[0], atol=1e-5)


def test_grid_search_finds_the_structure(data):
    grid = {"structure": [[], RING[:2], nx.Graph(RING), [("a", "c"), ("b", "d")]]}
    assert GridSearchCV(MarkovNetwork(), grid, cv=2).fit(data).best_index_ == 2


def test_unseen_combinations_and_states_stay_possible():
    X = pd.DataFrame({"a": list("xyxy"), "b": list("pqpq")})
    new = pd.DataFrame({"a": ["x", "z"], "b": ["q", "q"]})
    assert np.isfinite(MarkovNetwork([("a", "b")]).fit(X).score_samples(new)).all()
    with pytest.raises(ValueError, match="no state 'z'"):
        MarkovNetwork(states={"a": ["x", "y"]}).fit(X).score_samples(new)


def test_separation():
    model = random_network()
    assert model.is_separated("a", "c", ["b", "d"])
    assert not model.is_separated("a", "c", "b")
    assert not model.is_separated("a", ["b", "c"], "d")
    with pytest.raises(ValueError, match="'z'"):
        model.is_separated("a", "z")


def test_numbered_nodes_are_columns_in_order():
    model = MarkovNetwork.from_params([((1, 0), [[0, 1], [0, 0]]), (1, [2, 5])])
    assert_array_equal(model.sample(1), [[1, 0]])
    assert_allclose(model.log_partition_, np.log(2))


@pytest.mark.parametrize("inference", METHODS)
def test_zeros_are_named(inference):
    same = dict.fromkeys(RING[:3], np.eye(2))
    model = MarkovNetwork.from_params(same, inference=inference)
    with pytest.raises(ValueError, match="a=0 with d=1"):
        model.query("b", {"a": 0, "d": 1})
    model = MarkovNetwork.from_params(
        same | {RING[3]: 1 - np.eye(2)}, inference=inference
    )
    for call in (model.query, model.sample, lambda: model.log_partition_):
        with pytest.raises(ValueError, match="every joint state"):
            call()


def test_a_dense_graph_needs_an_approximation():
    edges = dict.fromkeys(combinations(range(40), 2), ((1.01, 1), (1, 1.01)))
    model = MarkovNetwork.from_params(edges)
    with pytest.raises(MemoryError, match="loopy"):
        model.query(0)
    model.set_params(inference="loopy")
    assert_allclose(model.query(0)[0][0], 0.5)
    assert model.query(0, {1: 0})[0][0] > 0.501


def test_running_out_of_iterations_warns(data):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert not MarkovNetwork(RING, max_iter=2).fit(data).converged_


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"structure": [("a", "z")]}, "names 'z'"),
        ({"structure": [("a", "a")]}, "repeats a node"),
        ({"structure": ["ab"]}, "tuple of nodes"),
        ({"structure": nx.DiGraph(RING)}, "directed"),
        ({"states": {"z": 2}}, "names 'z'"),
        ({"states": {"b": 2}}, "no state 2"),
        ({"structure": [tuple("abc")], "states": dict.fromkeys("abc", 999)}, "limit"),
        ({"inference_options": {"damping": 0.5}}, "inference_options"),
    ],
)
def test_bad_parameters(data, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MarkovNetwork(**params).fit(data)


def test_a_continuous_column_is_refused():
    with pytest.raises(ValueError, match="Column 1 is continuous"):
        MarkovNetwork().fit(list(product([0, 1], [0.5, 1.5])))


@pytest.mark.parametrize(
    ("potentials", "message"),
    [
        ({("a", "b"): [1, 2]}, "1 axes"),
        ({"a": [1, -1]}, "negative"),
        ({"a": [1, np.nan]}, "NaN"),
        ({"a": [1, 2], ("a", "b"): np.ones((3, 2))}, "3 states for 'a'"),
        ({}, "empty"),
    ],
)
def test_bad_potentials(potentials, message):
    with pytest.raises(ValueError, match=message):
        MarkovNetwork.from_params(potentials)
