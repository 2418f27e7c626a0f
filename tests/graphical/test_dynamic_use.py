"""Dynamic networks on few sequences, and on columns as users have them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skgm.discriminant import GenerativeClassifier
from skgm.graphical import DynamicBayesianNetwork, Node
from skgm.kernels import FisherScoreSpace

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

DBN = DynamicBayesianNetwork


def delayed(seed, n_frames=200):
    """Two readings follow an input, two frames late."""
    rng = np.random.default_rng(seed)
    u = rng.integers(2, size=n_frames)
    x, y = rng.normal(3 * np.roll(u, 2), size=(2, n_frames))
    return pd.DataFrame({"u": u, "x": x, "y": y})


def lagged(lag, **settings):
    return [
        Node("u", conditional=True),
        Node("reading", ("u", -lag), emission="gaussian", **settings),
    ]


@pytest.mark.like_cases
@pytest.mark.parametrize("covariance_type", ["diag", "full", "tied"])
@pytest.mark.parametrize("n_mix", [1, 2])
def test_first_frames_do_not_collapse_on_one_sequence(covariance_type, n_mix):
    train, test = [delayed(0)], [delayed(1)]
    train[0].loc[5:9, "x"] = np.nan
    settings = {"covariance_type": covariance_type, "n_mix": n_mix}
    wrong, right = (
        DBN(lagged(lag, **settings), random_state=0).fit(train) for lag in (1, 2)
    )
    # The true model gives -2.84 a frame.
    assert right.score(test) / 200 > -3.2 and right.score(test) > wrong.score(test)
    assert wrong.score(test) / 200 > -4.5
    assert (np.diff(right.history_) > -1e-8).all()


@pytest.mark.parametrize("prior", [0, 0.01])
def test_first_frames_get_one_imagined_frame(prior):
    X = [delayed(seed, 20) for seed in range(5)]
    model = DBN(lagged(1), prior=prior).fit(X)
    frames = np.array(X)[..., 1:]
    total = frames[:, 0].sum(axis=0) + bool(prior) * frames.mean(axis=(0, 1))
    assert_allclose(model.emissions_["reading"]["means"][2], total / (5 + bool(prior)))


def test_unseen_tokens_cost_something_and_favour_no_class():
    model = DBN([Node(0)], prior=0).fit(["aaab"])
    expected = np.log([3 / 16, 3 / 4 * 1e-6, 1e-12])
    assert_allclose(model.score_samples(["ab", "az", "zz"]), expected)
    classifier = GenerativeClassifier(model).fit(["ab"] * 4, [0, 1, 1, 1])
    assert_allclose(classifier.predict_proba(["zz"]), [[0.25, 0.75]])


def test_measurements_are_not_taken_for_states():
    X = [np.array([0.5, 1.5, 0.5, 0.5])]
    with pytest.raises(ValueError, match=r"holds fractions.*emission='gaussian'"):
        DBN([Node("state", ("state", -1), 2), Node(0, "state")]).fit(X)
    model = DBN([Node(0, states=[0.5, 1.5])], prior=0).fit(X)
    assert_allclose(model.tables_[0], [0.75, 0.25])


def test_a_named_function_can_be_stored():
    nodes = [Node("u"), Node("v"), Node("larger", ["u", "v"], 2, function=max)]
    X = [pd.DataFrame({"u": [0, 1, 0], "v": [0, 0, 1]})]
    model = pickle.loads(pickle.dumps(DBN(nodes).fit(X)))
    assert model.predict(X, "larger")[0].tolist() == [0, 1, 1]


@pytest.mark.filterwarnings("ignore:The training data never visit")
def test_derivatives_by_means_equal_finite_differences():
    nodes = [
        Node("u"),
        Node("s", [("s", -2), ("u", -1)], 2),
        Node("reading", ["s", ("u", -2)], emission="gaussian"),
    ]
    model = DBN(nodes, max_iter=2, random_state=0).fit([delayed(k) for k in range(3)])
    X = [delayed(3, 12).mask(np.eye(12, 3, dtype=bool))]
    engine, before = model._model(), model.score(X)
    statistics = engine.statistics(model._pack(X, reset=False), pooled=False)
    gradient = engine.gradient(statistics, "means", False)[0]
    means = model.emissions_["reading"]["means"]
    for cell, slope in zip(np.ndindex(means.shape), gradient, strict=True):
        means[cell] += 1e-7
        assert (model.score(X) - before) / 1e-7 == pytest.approx(slope, abs=1e-4)
        means[cell] -= 1e-7
    assert np.isfinite(FisherScoreSpace(model).fit_transform(X * 2)).all()


def test_gaps_are_filled_with_a_possible_sequence():
    # Alone, the likeliest states are x, then y or z with q, which x rules out.
    moves = [[1, 0, 0], [0, 0.2, 0.8], [0, 0.1, 0.9]]
    template = [
        Node("a", ("a", -1), ["x", "y", "z"], table=moves, initial=[0.4, 0.3, 0.3]),
        Node("b", "a", ["p", "q"], table=[[1, 0], [0, 1], [0, 1]]),
        Node("c", states=["on"], table=[1]),
    ]
    model = DBN.from_params(structure=template, columns=[*"abc"])
    X = [
        pd.DataFrame({"a": None, "b": None, "c": c}) for c in (["on"] * 3, ["on", None])
    ]
    for frames, given in zip(model.impute(X), X):
        assert frames.tolist() == [["x", "p", "on"]] * len(given)


def test_the_parameter_map_has_the_gradient_of_the_likelihood():
    rng = np.random.default_rng(0)
    X = [np.c_[rng.integers(2, size=(n, 2)), rng.normal(size=n)] for n in (30, 20, 9)]
    cases = {0: Node("off"), 1: Node("on", "h")}
    template = [
        Node("h", ("h", -1), 2),
        Node(0, ["h", (0, -1)], tree=2),
        Node(1, switch=0, cases=cases),
        Node(2, "h", emission="gaussian"),
    ]
    model = DBN(template, max_iter=2, random_state=0).fit(X)
    space, data = model._parameter_map(), model._pack(X, reset=False)
    assert len(space.vector) == model._n_parameters()
    assert "tables['h'][0, " in "".join(space.names)
    value, gradient = space.gradient(space.vector, data)
    assert_allclose(value, model.score_samples(X).sum())
    steps = 1e-6 * np.eye(len(gradient))
    ups, downs = (
        [space.gradient(space.vector + s, data)[0] for s in own]
        for own in (steps, -steps)
    )
    assert_allclose(gradient, np.subtract(ups, downs) / 2e-6, atol=1e-5)


def test_bic_counts_only_frames_that_show_a_modelled_node():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2, size=50), rng.normal(size=50)]
    X[10:40, 1] = np.nan
    template = [Node(0, conditional=True), Node(1, 0, emission="gaussian")]
    model = DBN(template).fit([X])
    assert_allclose(model.bic([X]) - model.aic([X]), 4 * (np.log(20) - 2))
