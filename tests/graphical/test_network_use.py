"""Static networks on tables as users have them, and inside scikit-learn's tools."""

import io
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skgm.discriminant import GenerativeClassifier
from skgm.graphical import BayesianNetwork, MarkovNetwork, Node

COPY = [[0.9, 0.1], [0.2, 0.8]]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def pair(states, **settings):
    return BayesianNetwork.from_params(
        structure=[("a", "b")],
        states={"a": states, "b": states},
        tables={"a": [0.5, 0.5], "b": COPY},
        **settings,
    )


def dense(n_roots, **settings):
    """Each two fair coins have a child, which tends to tell whether they differ."""
    roots = [f"r{k}" for k in range(n_roots)]
    nodes = [Node(name, table=[0.5, 0.5]) for name in roots]
    nodes += [
        Node(a + b, [a, b], table=[COPY, COPY[::-1]]) for a, b in combinations(roots, 2)
    ]
    return BayesianNetwork.from_params(structure=nodes, **settings)


@pytest.mark.parametrize(
    ("states", "dtype", "values"),
    [
        (["False", "True"], "boolean", [False, True]),
        (["FALSE", "TRUE"], object, [False, True]),
        (["1", "2"], "Int64", [1, 2]),
        (["1", "2"], float, [1.0, 2.0]),
        (["1", "2"], object, ["1", "2"]),
        ([False, True], float, [0.0, 1.0]),
    ],
)
def test_impute_keeps_the_type_of_a_column(states, dtype, values):
    low, high = values
    X = pd.DataFrame({"a": [low, high, low], "b": [None, None, low]}, dtype=dtype)
    expected = pd.DataFrame({"a": [low, high, low], "b": [low, high, low]}, dtype=dtype)
    pd.testing.assert_frame_equal(pair(states).impute(X), expected)


def test_accuracy_reads_labels_as_states_and_skips_missing_ones():
    X = pd.read_csv(io.StringIO("a,b\nTRUE,TRUE\nTRUE,FALSE\nFALSE,FALSE\nTRUE,\n"))
    network = pair(["FALSE", "TRUE"], target="b")
    assert_allclose(network.score(X), 2 / 3)
    assert_allclose(network.score(X[["a"]], X["b"], [1, 2, 1, 9]), 1 / 2)
    with pytest.raises(ValueError, match="'b' is known"):
        network.score(X[3:])


def test_nodes_that_cannot_matter_cost_nothing():
    network = dense(32)
    assert_allclose(network.query("r0", {"r1": 0, "r0r1": 1})["r0"][1], 8 / 9)
    soft = {"r1": 0, "r0r1": {0: 0, 1: 1}}
    assert_allclose(network.query("r0", soft)["r0"][1], 8 / 9)
    X = pd.DataFrame({"r3r4": [1, None]})
    assert_allclose(network.score_samples(X), [np.log(0.45), 0], atol=1e-12)
    assert_allclose(network.score_samples(X[1:]), 0, atol=1e-12)
    assert network.impute(X)["r3r4"].tolist() == [1, 0]
    with pytest.raises(MemoryError, match="memory_limit"):
        network.query()


@pytest.mark.parametrize("kind", [BayesianNetwork, MarkovNetwork])
def test_inference_options_reach_queries_and_training(kind):
    X = dense(3).sample(50, random_state=0)
    edges = [(name[k : k + 2], name) for name in X.columns[3:] for k in (0, 2)]
    network = kind(edges).fit(X)
    network.set_params(inference_options={"memory_limit": 16})
    with pytest.raises(MemoryError, match="limit is 16 bytes"):
        network.query()
    with pytest.raises(MemoryError, match="limit is 16 bytes"):
        network.fit(X.mask(X.index.to_series() == 0, axis=0))
    with pytest.raises(TypeError, match="does not suit"):
        network.set_params(inference="loopy").query()
    network.set_params(inference_options={"max_iter": 1})
    with pytest.warns(ConvergenceWarning, match="max_iter in inference_options"):
        network.query("r0", {"r0r1": 1, "r1r2": 1})


def test_small_weights_do_not_make_an_unseen_category_likely():
    X = [["a"]] * 9 + [["b"]]
    network = BayesianNetwork().fit(X, sample_weight=np.full(10, 0.1))
    assert_allclose(network.score_samples([["b"], ["c"]]), np.log([2 / 12, 1 / 11]))


def test_every_graph_of_a_fold_gives_a_column_the_same_kind(rng):
    x = np.r_[np.arange(200) % 20, np.arange(200) + 100]
    X = pd.DataFrame({"x": x, "noise": rng.integers(2, size=len(x))})
    graphs = [None, [("noise", "x")], "chow-liu", "bic"]
    for rows, is_discrete in (X[:200], True), (X[200:], False):
        for graph in graphs:
            assert ("x" in BayesianNetwork(graph).fit(rows).states_) == is_discrete


def test_integer_measurements_are_gaussian_and_codes_are_not(rng):
    income = rng.normal(5e4, 1e4, 260).astype(int)
    X = pd.DataFrame({"income": income, "letter": np.arange(260) % 26})
    network = BayesianNetwork().fit(X)
    assert network.states_ == {"letter": list(range(26))}
    assert_allclose(network.variances_["income"], income.var())
    assert "income" in BayesianNetwork().fit(X.astype("category")).states_


def test_classes_agree_on_the_kind_of_a_column(rng):
    y = np.arange(200) % 2
    x = np.where(y, rng.normal(1, 1, 200), rng.integers(3, size=200))
    model = GenerativeClassifier(BayesianNetwork()).fit(x[:, None], y)
    densities = [norm(x[y == k].mean(), x[y == k].std()).pdf(1) for k in (0, 1)]
    assert_allclose(model.predict_proba([[1.0]])[0], densities / np.sum(densities))


def test_small_weights_do_not_help_an_unseen_category_in_a_markov_network():
    X = [["a"]] * 9 + [["b"]]
    network = MarkovNetwork().fit(X, sample_weight=np.full(10, 0.1))
    assert_allclose(network.score_samples([["c"]]), np.log(1 / 11))


def test_categories_of_a_markov_network():
    network = MarkovNetwork(categories={0: ["b", "a"]}).fit([["a"]])
    assert network.states_ == {0: ["b", "a"]}
    assert_allclose(network.score_samples([["c"]]), np.log(1e-6))
    with pytest.raises(ValueError, match="categories lacks"):
        network.fit([["c"]])
    with pytest.raises(ValueError, match="Both categories and states"):
        network.set_params(states={0: 2}).fit([["a"]])


@pytest.mark.parametrize("kind", [BayesianNetwork, MarkovNetwork])
def test_values_that_no_class_saw_favour_none(kind):
    X, y = np.full((100, 3), "old"), np.arange(100) < 10
    model = GenerativeClassifier(kind()).fit(X, y)
    assert_allclose(model.predict_proba([["new"] * 3]), [[0.9, 0.1]])


@pytest.mark.parametrize("kind", [BayesianNetwork, MarkovNetwork])
def test_messy_table_in_a_search(rng, kind):
    y = np.arange(300) % 2
    X = pd.DataFrame({"a": rng.random(300) < 0.5})
    X["b"] = np.where(X["a"] ^ y, "odd", "even")
    X["own"] = np.where(rng.random(300) < 0.05, np.where(y, "p", "q"), "r")
    X["gaps"] = np.where(rng.random(300) < 0.3, np.nan, rng.integers(3, size=300))
    pipe = make_pipeline(FunctionTransformer(), GenerativeClassifier(kind()))
    name = "generativeclassifier__estimator__structure"
    search = GridSearchCV(pipe, {name: [[], [("a", "b")]]}, cv=2).fit(X, y)
    assert search.best_params_[name] == [("a", "b")]
    assert pickle.loads(pickle.dumps(search)).score(X.assign(own="new"), y) == 1
