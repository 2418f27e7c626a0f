"""Learnt graphs, against exhaustive search and scores written out plainly."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

from skgm.graphical import BayesianNetwork
from skgm.io import read_bif

METHODS = ["chow-liu", "tan", "bic", "ear"]


def learn(method, X, weights=None, **settings):
    if method in ("tan", "ear"):
        settings["target"] = "a"
    model = BayesianNetwork(method, max_iter=0, **settings)
    return model.fit(X, sample_weight=weights).parents_


def skeleton(parents):
    return {"".join(sorted(p + c)) for c, own in parents.items() for p in own}


def tangled(seed, names="abcde", n_rows=400):
    """Each column copies one of the earlier ones, or is noise."""
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(n_rows, len(names)))
    for k in range(1, len(names)):
        source = rng.choice(k + 1, n_rows, p=rng.dirichlet(np.ones(k + 1)))
        X[:, k] = X[np.arange(n_rows), source]
    return pd.DataFrame(X, columns=list(names))


def mixed(n_rows=3000):
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=(2, n_rows))
    c, d, e, f = rng.normal(size=(4, n_rows))
    c = c + 2 * a
    e = e + c - d
    return pd.DataFrame({"e": e, "a": a, "b": b, "c": c, "d": d, "f": f + e * b})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["chow-liu", "tan"])
def test_trees_are_maximum_spanning_trees(method, seed):
    X, graph = tangled(seed), nx.Graph()
    groups = (
        [g.drop(columns="a") for _, g in X.groupby("a")] if method == "tan" else [X]
    )
    for p, q in itertools.combinations(groups[0], 2):
        graph.add_edge(
            p, q, weight=sum(len(g) * mutual_info_score(g[p], g[q]) for g in groups)
        )
    expected = {"".join(sorted(edge)) for edge in nx.maximum_spanning_tree(graph).edges}
    if method == "tan":
        expected |= {"ab", "ac", "ad", "ae"}
    parents = learn(method, X)
    assert skeleton(parents) == expected
    assert max(map(len, parents.values())) == 1 + (method == "tan")


@pytest.mark.parametrize("seed", range(3))
def test_bic_search_finds_the_best_of_all_graphs(seed):
    X, scores = tangled(seed, "abcd"), {}
    for child, size in itertools.product(X, range(4)):
        for own in itertools.combinations(X.columns.drop(child), size):
            joint = X.groupby([*own, child])[child].transform("size")
            total = X.groupby([*own])[child].transform("size") if own else len(X)
            penalty = 2 * 3**size * np.log(len(X)) / 2
            scores[child, frozenset(own)] = np.log(joint / total).sum() - penalty
    best = max(
        sum(
            max(
                s
                for (c, own), s in scores.items()
                if c == child and own <= {*order[:k]}
            )
            for k, child in enumerate(order)
        )
        for order in itertools.permutations(X)
    )
    found = sum(scores[c, frozenset(own)] for c, own in learn("bic", X).items())
    assert found == pytest.approx(best)


def test_ear_leaves_out_a_dependence_that_all_classes_share():
    rng = np.random.default_rng(0)
    a, b, d = rng.integers(2, size=(3, 2000))
    noise = rng.random((2, 2000)) < 0.1
    X = pd.DataFrame({"a": a, "b": b, "c": a ^ b ^ noise[0], "d": d, "e": d ^ noise[1]})
    assert skeleton(learn("ear", X)) & {"bc", "de"} == {"bc"}
    assert skeleton(learn("tan", X)) >= {"bc", "de"}


@pytest.mark.parametrize("share", [0, 0.25])
def test_bic_recovers_a_conditional_gaussian_network(share):
    X = mixed()
    X = X.mask(np.random.default_rng(1).random(X.shape) < share)
    found = {child: set(own) for child, own in learn("bic", X).items() if own}
    assert found == {"c": {"a"}, "e": {"c", "d"}, "f": {"b", "e"}}


@pytest.mark.parametrize("method", METHODS)
def test_weights_are_repeats_and_units_do_not_matter(method):
    X = mixed(300)
    weights = np.random.default_rng(0).integers(3, size=len(X))
    repeated = X.loc[X.index.repeat(weights)[::-1]]
    repeated = repeated.assign(c=repeated.c * 1e-8, d=repeated.d + 1e6)
    assert learn(method, X, weights) == learn(method, repeated)


@pytest.mark.parametrize("method", METHODS)
def test_constant_columns_get_no_edges(method):
    X = mixed(300).assign(g=0.5, h="same")
    assert not {
        e for e in skeleton(learn(method, X)) if {*e} & {*"gh"} and "a" not in e
    }


def test_columns_never_seen_together_get_no_edge():
    X = tangled(0, "abc").astype(float)
    X.loc[:199, "a"] = X.loc[200:, "b"] = np.nan
    for method in "chow-liu", "bic":
        assert "ab" not in skeleton(learn(method, X))


@pytest.mark.parametrize("most", [0, 1])
def test_max_parents(most):
    assert max(map(len, learn("bic", mixed(), max_parents=most).values())) == most


def test_errors():
    with pytest.raises(ValueError, match="needs a discrete target"):
        BayesianNetwork("tan").fit(mixed(20))
    with pytest.raises(ValueError, match="chow-liu"):
        BayesianNetwork("chow").fit(mixed(20))


def test_most_of_alarm_is_recovered(shared_data):
    truth = read_bif(shared_data / "bif" / "alarm.bif")
    X = truth.sample(5000, random_state=0).sort_index(axis=1)
    found, edges = skeleton(learn("bic", X)), skeleton(truth.parents_)
    assert len(found & edges) >= 38
    assert len(found - edges) <= 12


def test_small_weights_are_shares():
    X = mixed(500)
    assert learn("bic", X, np.full(len(X), 1 / len(X))) == learn("bic", X)


def test_few_rows_of_noise_are_not_fitted_by_many_parents():
    X = np.random.default_rng(0).normal(size=(15, 20))
    assert max(map(len, learn("bic", X).values())) <= 5


def test_bic_keeps_an_edge_when_the_weights_sum_to_one():
    rng = np.random.default_rng(0)
    cause = rng.integers(2, size=1000)
    X = np.column_stack([cause, cause ^ (rng.random(1000) < 0.3)])
    model = BayesianNetwork("bic").fit(X, sample_weight=np.full(1000, 1e-3))
    assert sum(map(len, model.parents_.values())) == 1
