"""Fitting Bayesian networks: special cases, EM, and tables as people hold them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.stats import multivariate_normal, norm
from sklearn.datasets import load_iris
from sklearn.decomposition import FactorAnalysis
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import CategoricalNB

from skgm.discriminant import GenerativeClassifier
from skgm.graphical import BayesianNetwork, Node


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_naive_bayes(rng):
    y = rng.integers(3, size=200)
    X = (rng.integers(3, size=(200, 4)) + y[:, None]) % 4
    structure = [Node("y", prior=0), *(("y", k) for k in range(4))]
    network = BayesianNetwork(structure, target="y").fit(X, y)
    assert_allclose(
        network.predict_proba(X), CategoricalNB().fit(X, y).predict_proba(X)
    )
    assert network.n_iter_ == 1


def test_quadratic_discriminant():
    X, y = load_iris(return_X_y=True)
    structure = {k: ["y", *range(k)] for k in range(4)}
    network = BayesianNetwork(structure, target="y").fit(X, y)
    joint = [
        multivariate_normal(X[y == k].mean(0), np.cov(X[y == k].T, ddof=0)).pdf(X)
        for k in range(3)
    ]
    assert_allclose(network.predict_proba(X).T, joint / np.sum(joint, 0), atol=1e-9)
    assert_equal(
        network.predict(X), QuadraticDiscriminantAnalysis().fit(X, y).predict(X)
    )


def test_gaussian_mixture(rng):
    X = rng.normal(size=(400, 2)) @ [[1, 0.5], [0, 1]] + 3 * (
        rng.random((400, 1)) < 0.3
    )
    structure = [Node("z", states=2), Node(0, "z"), Node(1, ["z", 0])]
    network = BayesianNetwork(structure, prior=0, tol=1e-12, random_state=0).fit(X)
    peer = GaussianMixture(2, reg_covar=0, tol=1e-12, max_iter=500, random_state=0).fit(
        X
    )
    assert_allclose(network.score_samples(X), peer.score_samples(X), atol=1e-4)
    assert_allclose([network.aic(X), network.bic(X)], [peer.aic(X), peer.bic(X)])


@pytest.mark.parametrize("has_intercept", [True, False])
def test_linear_regression(rng, has_intercept):
    X = pd.DataFrame(rng.normal(2, size=(100, 2)), columns=["a", "b"])
    y = X @ [1, -2] + rng.normal(3, size=100)
    fixed = {} if has_intercept else {"init": {"intercepts": 0}, "frozen": "intercepts"}
    structure = [Node("y", ["a", "b"], emission="gaussian", **fixed)]
    structure += [Node(name, conditional=True) for name in "ab"]
    network = BayesianNetwork(structure).fit(X.assign(y=y))
    expected = LinearRegression(fit_intercept=has_intercept).fit(X, y).predict(X)
    assert_allclose(network.impute(X.assign(y=np.nan))["y"], expected)
    scores = norm.logpdf(y, expected, np.sqrt(np.mean((y - expected) ** 2)))
    assert_allclose(network.score_samples(X.assign(y=y)), scores)
    assert network.n_parameters_ == 3 + has_intercept
    assert_equal(network.sample(2, X)["a"].to_numpy(), X["a"].to_numpy().repeat(2))
    with pytest.raises(ValueError, match="'b' is conditional"):
        network.query("y", {"a": 1})


def test_factor_analysis(rng):
    X = rng.normal(size=(500, 2)) @ [[1] * 7, [1, -1, 1, -1, 1, -1, 0]] + rng.normal(
        size=(500, 7)
    )
    structure = [Node(name, emission="gaussian") for name in "fg"]
    structure += [Node(k, ["f", "g"]) for k in range(7)]
    network = BayesianNetwork(structure, tol=1e-8, n_init=1, random_state=0).fit(X)
    peer = FactorAnalysis(2, tol=1e-8, svd_method="lapack").fit(X)
    assert_allclose(network.score(X), peer.score(X), atol=1e-5)
    # Means, noise variances and loadings, less one rotation.
    assert network.n_parameters_ == 7 + 7 + 14 - 1


@pytest.mark.parametrize("seed", range(3))
def test_one_factor_ends_at_the_optimum_at_once(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, 6)) @ rng.normal(size=(6, 6))
    fixed = {"init": {"intercepts": 3, "variances": 4}, "frozen": True}
    peer = FactorAnalysis(1, tol=1e-4, max_iter=3000, svd_method="lapack").fit(X)
    for settings in {}, fixed:
        factor = Node("f", emission="gaussian", **settings)
        network = BayesianNetwork([factor, *(("f", k) for k in range(6))]).fit(X)
        assert network.score(X) > peer.score(X) - 1e-7
        assert network.n_iter_ < 10
        assert network.n_parameters_ == 3 * 6


@pytest.mark.parametrize("spread", [1e3, 1e8])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_the_floor_follows_a_small_residual(rng, spread, gaps):
    a = rng.normal(0, spread, 500)
    b = np.where(rng.random(500) < gaps, np.nan, a + rng.normal(0, 0.1, 500))
    network = BayesianNetwork([(0, 1)], tol=1e-9).fit(np.c_[a, b])
    assert_allclose(network.variances_[1], np.nanvar(b - a), rtol=0.02)
    assert (np.diff(network.history_) > -1e-3).all()
    exact = network.fit(np.c_[a, 2 * a + 1])
    assert_allclose(exact.variances_[1], 1e-6 * np.var(2 * a))


@pytest.mark.parametrize("is_hidden", [False, True])
def test_the_floor_follows_the_residual_of_switching_slopes(rng, is_hidden):
    a, sign = rng.normal(0, 1000, 600), rng.integers(2, size=600)
    X = np.c_[a, (2 * sign - 1) * a + rng.normal(0, 0.1, 600), sign]
    structure = [Node(2, states=2), Node(1, [2, 0])]
    network = BayesianNetwork(structure, random_state=0).fit(X[:, : 3 - is_hidden])
    assert_allclose(network.variances_[1], 0.01, rtol=0.2)


def test_the_floor_follows_precise_readings_of_a_hidden_quantity(rng):
    X = rng.normal(0, 1000, (1000, 1)) + rng.normal(0, 0.1, (1000, 4))
    structure = [Node("f", emission="gaussian"), *(("f", k) for k in range(4))]
    variances = BayesianNetwork(structure).fit(X).variances_
    assert_allclose([variances[k] for k in range(4)], 0.01, rtol=0.2)


def test_a_search_sees_a_small_cause_beside_a_large_one(rng):
    large, small, noise = rng.normal(size=(3, 500)) * [[1e4], [1], [0.1]]
    X = np.c_[large, small, large + small + noise]
    network = BayesianNetwork("bic").fit(X)
    expected = sum(norm.logpdf(x, 0, x.std()).mean() for x in (large, small, noise))
    assert_allclose(network.score(X), expected, atol=0.02)
    assert network.to_networkx().number_of_edges() == 2


def test_a_default_fit_ends_at_the_optimum():
    rng = np.random.default_rng(1)
    z = rng.integers(3, size=(1500, 1))
    X = np.where(rng.random((1500, 6)) < 0.25, z, rng.integers(3, size=(1500, 6)))
    structure = [Node("z", states=3), *(("z", k) for k in range(6))]
    network = BayesianNetwork(structure, n_init=1, random_state=0).fit(X)
    reached = network.history_[-1]
    assert network.converged_
    network.set_params(tol=1e-10, max_iter=5000).fit(X)
    assert reached > network.history_[-1] - 0.01


def test_a_collapsed_state_is_avoided_or_reported(rng):
    structure = [Node("z", states=2), ("z", 0)]
    network = BayesianNetwork(structure, random_state=0)
    with pytest.warns(UserWarning, match=r"collapsed .* in \[0\]"):
        network.fit(np.r_[rng.normal(size=100), np.full(50, 4.0)][:, None])
    # Some starts give the five equal values a state, which is far likelier.
    rng = np.random.default_rng(7)
    X = np.r_[rng.normal(size=60), np.full(5, 2.5), rng.normal(6, 1, 60)][:, None]
    network.set_params(structure=[Node("z", states=3), ("z", 0)])
    assert network.fit(X).variances_[0].min() > 0.1


def test_em_never_falls_and_recovers_planted_parameters(rng):
    planted = BayesianNetwork.from_params(
        structure={"b": ["a"], "x": ["a"], "y": ["x", "b"], "z": ["y"]},
        tables={"a": [0.3, 0.7], "b": [[0.8, 0.2], [0.4, 0.6]]},
        intercepts={"x": [0, 2], "y": [1, -1], "z": 5},
        coefs={"y": [[1], [-0.5]], "z": [2]},
        variances={"x": [1, 0.5], "y": [0.5, 1], "z": 1},
    )
    X = planted.sample(6000, random_state=0)
    X = X.mask(rng.random(X.shape) < 0.3)
    network = BayesianNetwork(planted.parents_, tol=1e-7).fit(X)
    assert network.converged_
    assert network.n_iter_ > 5
    assert np.diff(network.history_).min() > -1e-7
    for key in "tables_", "intercepts_", "coefs_", "variances_":
        for name, expected in getattr(planted, key).items():
            tolerance = 0.03 if key == "tables_" else 0.12
            assert_allclose(getattr(network, key)[name], expected, atol=tolerance)
    with pytest.warns(ConvergenceWarning):
        assert not network.set_params(max_iter=2).fit(X).converged_


@pytest.mark.parametrize("seed", range(3))
def test_latent_classes_are_found(rng, seed):
    z = rng.integers(3, size=1500)
    X = np.where(
        rng.random((1500, 6)) < 0.7, z[:, None], rng.integers(3, size=(1500, 6))
    )
    structure = [Node("z", states=3), *(("z", k) for k in range(6))]
    network = BayesianNetwork(structure, random_state=seed).fit(X)
    assert np.diff(network.history_).min() > -1e-7
    assert_allclose(np.sort(network.tables_[0]), [[0.1, 0.1, 0.8]] * 3, atol=0.05)


@pytest.mark.like_cases(1)
@pytest.mark.parametrize("seed", range(3))
def test_crossing_lines_and_two_hidden_causes(rng, seed):
    x, (a, b) = rng.normal(size=400), rng.integers(2, size=(2, 400))
    noise = rng.normal(0, 0.2, 400)
    lines = [Node("a", states=2), Node(1, ["a", 0])]
    network = BayesianNetwork(lines, random_state=seed)
    network.fit(np.c_[x, (4 * a - 2) * x + noise])
    assert_allclose(np.sort(network.coefs_[1].ravel()), [-2, 2], atol=0.1)
    causes = [Node("a", states=2), Node("b", states=2), Node(0, ["a", "b"])]
    X = (6 * a + 2 * b + noise)[:, None]
    best = BayesianNetwork(causes, random_state=seed).fit(X).most_probable(X)
    assert adjusted_rand_score(2 * a + b, best[:, 1:] @ [2, 1]) == 1


def test_units_offsets_and_order_change_only_the_jacobian(rng):
    X = rng.normal(size=(200, 2)) + 4 * (np.arange(200) % 2)[:, None]
    X[::7, 0] = np.nan
    structure = [Node("z", states=2), Node(0, "z"), Node(1, ["z", 0])]
    network = BayesianNetwork(structure, random_state=0)
    expected = network.fit(X).score_samples(X) - np.log(1e-8) * ~np.isnan(X[:, 0])
    moved = X * [1e-8, 1] + [0, 1e8]
    assert_allclose(network.fit(moved[::-1]).score_samples(moved), expected, atol=1e-5)


def test_constant_column_and_distant_levels(rng):
    X = np.c_[rng.normal(size=200) + 1000 * (np.arange(200) % 2), np.full(200, 0.5)]
    structure = [Node("z", states=2), Node(0, ["z", 1]), Node(1, "z")]
    network = BayesianNetwork(structure, random_state=0).fit(X)
    assert_allclose(network.variances_[0], 1, atol=0.25)
    assert_equal(network.coefs_[0], 0)


def test_given_values_are_the_start(rng):
    X = np.c_[rng.integers(2, size=(50, 2)), rng.normal(size=50)]
    structure = [Node("z", table=[0.9, 0.1]), Node(0, "z"), Node(1, table=[0.2, 0.8])]
    structure += [Node(2, "z", emission="gaussian", init={"variances": 7})]
    network = BayesianNetwork(structure, max_iter=0, random_state=0).fit(X)
    assert_equal([network.tables_["z"], network.tables_[1]], [[0.9, 0.1], [0.2, 0.8]])
    assert_equal(network.variances_[2], [7, 7])


@pytest.mark.parametrize("inference", ["loopy", "mean-field", "gibbs"])
def test_approximate_inference_trains_a_mixture(rng, inference):
    X = rng.normal(size=(60, 2)) + 6 * (np.arange(60) % 2)[:, None]
    X[0, 0] = np.nan
    structure = [Node("z", states=2), Node(0, "z"), Node(1, ["z", 0])]
    network = BayesianNetwork(structure, n_init=1, random_state=0)
    expected = network.fit(X).impute(X)
    assert_allclose(
        network.set_params(inference=inference).fit(X).impute(X), expected, atol=0.05
    )


def test_tree_with_missing_values(rng):
    X = rng.integers(2, size=(600, 4)).astype(float)
    X[:, 3] = rng.random(600) < np.where(X[:, 0] * X[:, 1], 0.9, 0.2)
    X[rng.random(X.shape) < 0.1] = np.nan
    network = BayesianNetwork([Node(3, [0, 1, 2], tree=True)]).fit(X)
    assert np.diff(network.history_).min() > -1e-7
    assert_allclose(network.tables_[3][..., 0, 1], [[0.2, 0.2], [0.2, 0.9]], atol=0.08)
    assert network.n_parameters_ <= 3 + 3


def test_shared_parameters_pool_their_data(rng):
    bits, x = rng.integers(2, size=(3, 50)), rng.normal(size=(3, 50)).cumsum(axis=0)
    X = pd.DataFrame(dict(zip("abcxyz", [*bits, *x])))
    structure = [Node(c, p, share="bit") for p, c in ("ab", "bc")]
    structure += [
        Node(c, p, emission="gaussian", share="step") for p, c in ("xy", "yz")
    ]
    network = BayesianNetwork(structure, prior=0).fit(X)
    table = pd.crosstab(bits[:2].ravel(), bits[1:].ravel(), normalize="index")
    for discrete, continuous in "by", "cz":
        assert_allclose(network.tables_[discrete], table)
        line = [*network.coefs_[continuous], network.intercepts_[continuous]]
        assert_allclose(line, np.polyfit(x[:2].ravel(), x[1:].ravel(), 1))
    assert network.n_parameters_ == 1 + 2 + 2 + 3


def test_soft_and_missing_labels():
    X, y = load_iris(return_X_y=True)
    expected = BayesianNetwork(target="y").fit(X, y).predict_proba(X)
    structure = [Node("y", states=3), *(("y", k) for k in range(4))]
    soft = BayesianNetwork(structure)
    soft.fit(X, soft={"y": np.eye(3)[y]})
    assert_allclose(soft.marginals(X)["y"], expected, atol=1e-9)
    few = np.where(np.arange(150) % 10, np.nan, y)
    assert BayesianNetwork(target="y").fit(X, few).score(X, y) > 0.88
    network = BayesianNetwork(target="y").fit(X[:4], ["a", "b", None, np.nan])
    assert network.fit(X[:3], ["a", "b", np.nan]).classes_.tolist() == ["a", "b"]


def test_column_types(rng):
    n = 60
    X = pd.DataFrame(
        {
            "text": rng.choice(["b", "a"], n),
            "kind": pd.Categorical(rng.choice(["hi", "lo"], n), ["lo", "mid", "hi"]),
            "flag": pd.array(rng.random(n) < 0.5, "boolean"),
            "count": pd.array(rng.integers(2, size=n), "Int64"),
            "code": rng.integers(2, size=n) * 1.0,
            "size": rng.normal(size=n).astype(np.float32),
        },
        index=np.arange(n)[::-1],
    )
    X = X.mask(rng.random(X.shape) < 0.1)
    before, network = X.copy(), BayesianNetwork("chow-liu").fit(X)
    assert network.states_ == {
        "text": ["a", "b"],
        "kind": ["lo", "mid", "hi"],
        "flag": [False, True],
        "count": [0, 1],
        "code": [0, 1],
    }
    filled = network.impute(X)
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.mask(X.isna()), X)
    pd.testing.assert_frame_equal(X, before)
    for same in X.iloc[:, ::-1], X.to_numpy(), X.to_numpy().tolist():
        assert_allclose(network.score_samples(same), network.score_samples(X))


def test_unseen_category():
    X, new = [[0], [1], [3]] * 20, [[2]]
    network = BayesianNetwork().fit(X)
    assert -np.inf < network.score(new) < network.score_samples(X).min()
    with pytest.raises(ValueError, match="has no state 2"):
        BayesianNetwork([Node(0, states=[0, 1, 3])]).fit(X).score(new)


def test_grid_search_finds_the_edge_that_matters(rng):
    a, b = rng.integers(2, size=(2, 300))
    X = pd.DataFrame({"a": np.array(["p", "q"])[a], "b": b, "c": rng.normal(size=300)})
    y = np.array(["same", "other"])[a ^ b]
    grid = {"structure": [None, {"a": ["y"], "b": ["y"]}, "tan"]}
    search = GridSearchCV(BayesianNetwork(target="y"), grid, cv=3).fit(X, y)
    assert search.cv_results_["mean_test_score"][:2].max() < 0.65
    assert search.best_score_ == 1
    assert search.best_estimator_.classes_.tolist() == ["other", "same"]


def test_generative_classifier_shares_states_among_classes(rng):
    y = np.arange(90) % 3
    X = pd.DataFrame({"a": rng.integers(2, size=90) + y, "b": y * rng.normal(size=90)})
    classifier = GenerativeClassifier(BayesianNetwork()).fit(X[["a"]], y)
    expected = CategoricalNB().fit(X[["a"]], y).predict_proba(X[["a"]])
    assert_allclose(classifier.predict_proba(X[["a"]]), expected)
    assert_allclose(classifier.predict_proba(pd.DataFrame({"a": [9]})), 1 / 3)
    assert all("b" in each.variances_ for each in classifier.fit(X, y).estimators_)


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        ([("a", "b"), ("b", "a")], "cycle"),
        ({"typo": ["a"]}, "unknown node 'typo'"),
        ({"a": ["typo"]}, "unknown parent 'typo'"),
        ({"a": ["x"]}, "continuous parent 'x'"),
        ([Node("x", tree=True)], "column is continuous"),
        ([Node("x", emission="poisson")], "emission='poisson'"),
        ([Node("x", emission="gaussian", frozen=True)], "init needs intercepts"),
        ([Node("a", emission="gaussian")], "continuous, but was given 'p'"),
        ([Node("b", "a", function={"p": 0, "q": 0})], "probability 0 to b=1"),
    ],
)
def test_bad_structure_is_named(structure, message):
    X = pd.DataFrame({"a": ["p", "q"], "b": [0, 1], "x": [0.5, 1.5]})
    with pytest.raises(ValueError, match=message):
        BayesianNetwork(structure).fit(X)
