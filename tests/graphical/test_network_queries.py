"""What a given Bayesian network says, against enumeration of its joint states."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

from skgm.graphical import BayesianNetwork, Node

DISCRETE, CONTINUOUS = list("abcd"), list("wxyz")


def random_network(seed):
    rng = np.random.default_rng(seed)
    names = DISCRETE + CONTINUOUS
    parents = {
        name: [p for p in rng.permutation(names[:k]).tolist() if rng.random() < 0.45]
        for k, name in enumerate(names)
    }
    sizes = dict(zip(DISCRETE, rng.integers(2, 4, 4)))
    arrays = {"tables": {}, "intercepts": {}, "coefs": {}, "variances": {}}
    for name, own in parents.items():
        shape = tuple(sizes[p] for p in own if p in sizes)
        if name in sizes:
            arrays["tables"][name] = rng.dirichlet(np.ones(sizes[name]), shape)
        else:
            arrays["intercepts"][name] = rng.normal(size=shape)
            arrays["coefs"][name] = rng.normal(size=(*shape, len(own) - len(shape)))
            arrays["variances"][name] = rng.uniform(0.5, 2, shape)
    return BayesianNetwork.from_params(structure=parents, **arrays)


def enumerate_row(network, row, soft):
    """Return each joint state, its log probability, and the continuous moments."""
    results, seen = [], row[CONTINUOUS].notna().to_numpy()
    x = row[CONTINUOUS].to_numpy(float)[seen]
    for joint in itertools.product(*(network.states_[name] for name in DISCRETE)):
        state = dict(zip(DISCRETE, joint))
        if any(row[n] != state[n] for n in DISCRETE if not np.isnan(row[n])):
            continue
        at = {
            name: tuple(state[p] for p in own if p in state)
            for name, own in network.parents_.items()
        }
        log = sum(np.log(network.tables_[n][at[n]][state[n]]) for n in DISCRETE)
        log += np.log(soft[state["b"]])
        system = np.eye(4)
        for k, name in enumerate(CONTINUOUS):
            own = [CONTINUOUS.index(p) for p in network.parents_[name] if p >= "w"]
            system[k, own] = -network.coefs_[name][at[name]]
        mixing = np.linalg.inv(system)
        mean = mixing @ [network.intercepts_[n][at[n]] for n in CONTINUOUS]
        cov = mixing * [network.variances_[n][at[n]] for n in CONTINUOUS] @ mixing.T
        if seen.any():
            log += multivariate_normal.logpdf(x, mean[seen], cov[seen][:, seen])
            gain = cov[:, seen] @ np.linalg.inv(cov[seen][:, seen])
            mean, cov = mean + gain @ (x - mean[seen]), cov - gain @ cov[seen]
        results.append((joint, log, mean, np.diag(cov)))
    return map(np.array, zip(*results))


@pytest.mark.parametrize("seed", range(6))
def test_mixed_network_equals_enumeration(seed):
    network, rng = random_network(seed), np.random.default_rng(seed)
    X = network.sample(10, random_state=seed).astype(float)
    X = X.mask(rng.random(X.shape) < rng.choice([0, 0.4, 0.6, 1], X.shape[1]))
    soft = {"b": rng.uniform(0.1, 3, (len(X), len(network.states_["b"])))}
    scores = network.score_samples(X, soft=soft)
    marginals, filled = network.marginals(X, soft=soft), network.impute(X, soft=soft)
    best = network.most_probable(X, soft=soft)
    for r, row in X.iterrows():
        joints, logs, means, variances = enumerate_row(network, row, soft["b"][r])
        shares = np.exp(logs - logsumexp(logs))
        assert_allclose(scores[r], logsumexp(logs))
        for name, column in zip(DISCRETE, joints.T):
            expected = np.bincount(column, shares, len(network.states_[name]))
            assert_allclose(marginals[name][r], expected, atol=1e-10)
        assert_equal(filled.loc[r, DISCRETE].to_numpy(), joints[logs.argmax()])
        mean = shares @ means
        expected = np.c_[mean, shares @ (variances + (means - mean) ** 2)]
        assert_allclose([marginals[n][r] for n in CONTINUOUS], expected, atol=1e-8)
        assert_allclose(filled.loc[r, CONTINUOUS], mean)
        assert_equal(best.loc[r, DISCRETE].to_numpy(), joints[logs.argmax()])
        assert_allclose(best.loc[r, CONTINUOUS], means[logs.argmax()])


@pytest.mark.parametrize("evidence", [{}, {"d": 1, "z": 0.5, "b": {0: 1, 1: 3}}])
def test_draws_follow_the_posterior(evidence):
    network = random_network(1)
    draws = network.sample(20_000, evidence, random_state=0)
    for name, posterior in network.query(evidence=evidence).items():
        if name in DISCRETE:
            shares = [(draws[name] == state).mean() for state in posterior]
            assert_allclose(shares, list(posterior.values()), atol=0.015)
        else:
            error = draws[name].mean() - posterior["mean"]
            assert abs(error) <= 0.03 * posterior["variance"] ** 0.5 + 1e-12
            assert_allclose(draws[name].var(), posterior["variance"], 0.08, 1e-12)


def test_figure_15_gives_equation_3_3():
    words = ["unk", "the", "cat", "sat", "mat"]
    counts = np.array([[0, 5, 3, 1, 1], [0, 2, 6, 1, 0]])
    ml, single = counts / counts.sum(1, keepdims=True), np.array([0, 0, 0, 1, 1])
    mass = ml @ single
    common = Node("common", "c", table=ml * (1 - single) / (1 - mass[:, None]))
    cases = {
        (0, 0): common,
        (0, 1): common,
        (1, 1): Node("singleton", "c", table=ml * single / mass[:, None]),
        (1, 0): Node("unknown", function={(): "unk"}),
    }
    structure = [
        Node("c", states=2, conditional=True),
        Node("b", table=[0.5, 0.5]),
        Node("k", "c", table=np.c_[1 - mass, mass]),
        Node("w", states=words, switch=["k", "b"], cases=cases),
        Node("v", ["w", "k"], 2, function=lambda w, k: k == (w not in ("the", "cat"))),
    ]
    network = BayesianNetwork.from_params(structure=structure)
    X = pd.DataFrame(itertools.product([0, 1], words, [1]), columns=["c", "w", "v"])
    expected = np.where(single, ml / 2, ml)
    expected[:, 0] = mass / 2
    assert_allclose(np.exp(network.score_samples(X)), expected.ravel())


@pytest.fixture
def lawn():
    return BayesianNetwork.from_params(
        structure={"wet": ["rain", "hose"], "slip": ["wet"]},
        states={name: ["no", "yes"] for name in ["rain", "hose", "wet", "slip"]},
        tables={
            "rain": [0.8, 0.2],
            "hose": [0.5, 0.5],
            "wet": [[[1, 0], [0.1, 0.9]], [[0.2, 0.8], [0, 1]]],
            "slip": [[0.9, 0.1], [0.5, 0.5]],
        },
    )


def test_query_by_name(lawn):
    expected = {"no": 0.36 / 0.54, "yes": 0.18 / 0.54}
    assert lawn.query("rain", {"wet": "yes"}) == {"rain": pytest.approx(expected)}
    soft = lawn.query(["rain"], {"wet": {"no": 0.1, "yes": 0.5}})["rain"]
    assert soft == pytest.approx(lawn.query(["rain"], {"slip": "yes"})["rain"])
    best = {"rain": "no", "hose": "yes", "wet": "yes", "slip": "yes"}
    assert lawn.most_probable({"slip": "yes"}) == best
    X = pd.DataFrame({"wet": ["yes"], "rain": ["yes"]})
    proba = lawn.set_params(target="rain").predict_proba(X)
    assert_allclose(proba, [list(expected.values())])


def test_d_separation(lawn):
    assert lawn.d_separated("rain", "hose")
    assert not lawn.d_separated("rain", "hose", "slip")
    assert lawn.d_separated(["rain", "hose"], "slip", ["wet"])
    with pytest.raises(ValueError, match="overlap in 'wet'"):
        lawn.d_separated("rain", "wet", "wet")


@pytest.mark.parametrize(
    ("variables", "evidence", "message"),
    [
        ("snow", {}, "variables names 'snow', which is no node"),
        ("rain", {"snow": "no"}, "evidence names 'snow', which is no node"),
        ("rain", {"wet": "damp"}, "'wet' has no state 'damp'"),
        ("rain", {"wet": {"damp": 1}}, "'wet' has no state 'damp'"),
        ("rain", {"wet": {"no": -1}}, "negative likelihood"),
        ("rain", {"wet": {"no": 0}}, "probability 0 to soft 'wet'"),
        (
            "slip",
            {"slip": "no", "rain": "no", "hose": "no", "wet": "yes"},
            r"impossible.* 0 to rain='no' with hose='no' with wet='yes'\.",
        ),
    ],
)
def test_bad_query_is_named(lawn, variables, evidence, message):
    with pytest.raises(ValueError, match=message):
        lawn.query(variables, evidence)


def test_impossible_row(lawn):
    X = [["no", "no", "no", None], ["no", "no", "yes", None]]
    assert_allclose(lawn.score_samples(X), [np.log(0.4), -np.inf])
    for method in lawn.marginals, lawn.impute, lawn.most_probable:
        with pytest.raises(ValueError, match="row 1 is impossible"):
            method(X)


def test_networkx_round_trip():
    network = random_network(2)
    X, graph = network.sample(20, random_state=0), network.to_networkx()
    assert {n: set(graph.pred[n]) for n in graph} == {
        name: set(own) for name, own in network.parents_.items()
    }
    copy = BayesianNetwork.from_networkx(graph)
    assert_equal(copy.score_samples(X), network.score_samples(X))


def test_distant_values_neither_underflow_nor_cancel():
    network = BayesianNetwork.from_params(
        structure={"x": ["s"], "y": ["x"], "z": ["s"]},
        tables={"s": [0.5, 0.5]},
        intercepts={"x": [1e8, 1e8 + 100], "y": 0, "z": [0, 100]},
        coefs={"y": [1]},
        variances={"x": 0.5, "y": 0.5, "z": 1},
    )
    score = network.score_samples(pd.DataFrame({"y": [1e8], "z": [100.0]}))
    assert_allclose(score, norm.logpdf(0) + norm.logpdf(100), rtol=1e-10)


def test_too_many_joint_states_are_refused():
    structure = [Node(f"s{k}", table=[0.5, 0.5]) for k in range(40)]
    values = {"intercepts": 0, "coefs": 1, "variances": 1}
    for k in range(40):
        parents = [f"s{k}", f"x{k - 1}"][: k + 1]
        structure.append(Node(f"x{k}", parents, emission="gaussian", init=values))
    network = BayesianNetwork.from_params(structure=structure)
    X = network.sample(5, random_state=0)
    assert np.isfinite(network.score_samples(X.filter(like="x"))).all()
    with pytest.raises(MemoryError, match="1,099,511,627,776 joint states"):
        network.query("x39")
    assert_allclose(network.query("s0")["s0"][0], 0.5)


@pytest.mark.slow
def test_pandas_is_optional():
    program = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda n, *more: None if n == "pandas" else find(n, *more)
from skgm.graphical import BayesianNetwork
network = BayesianNetwork.from_params(structure={"a": []}, tables={"a": [0, 1]})
assert network.sample().tolist() == network.impute([[None]]).tolist() == [[1]]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("seed", range(5))
def test_pruning_changes_no_marginal(seed):
    network, rng = random_network(seed), np.random.default_rng(seed)
    X = network.sample(3, random_state=seed)[rng.permutation(list("abwx"))[:2]]
    soft = {"c": rng.random((3, len(network.states_["c"])))}
    for name, expected in network.marginals(X, soft=soft).items():
        assert_allclose(network.marginals(X, name, soft=soft)[name], expected)
