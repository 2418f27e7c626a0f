"""InputOutputHMM against enumeration, its special cases and its own samples."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import norm
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV

from skgm._data import _sequences
from skgm.discriminant import GenerativeClassifier
from skgm.kernels import FisherScoreSpace
from skgm.sequence import GaussianHMM, InputOutputHMM
from tests.reference import ALL_COVARIANCE_TYPES

both_kinds = pytest.mark.parametrize("discrete", [False, True])


def tiny(discrete):
    """Return the arrays of three states with two inputs, and one sequence."""
    rng, width = np.random.default_rng(0), 3 if discrete else 1
    arrays = {
        "startprob": rng.dirichlet(np.ones(3)),
        "transition_intercepts": rng.normal(size=(3, 3)),
        "transition_coefs": rng.normal(size=(3, 3, 2)),
        "intercepts": rng.normal(size=(3, width)),
        "coefs": rng.normal(size=(3, width, 2)),
        "input_mean": np.array([1.0, -2.0]),
        "input_scale": np.array([0.5, 3.0]),
    }
    own = {"alphabet": range(3)} if discrete else {"covariances": [[0.5], [1], [2]]}
    return arrays | own, rng.normal(size=(5, 2)), np.array([2, 0, np.nan, 1, 1])


def state_outputs(arrays, x):
    lines = arrays["intercepts"] + arrays["coefs"] @ x
    return softmax(lines, axis=1) if "alphabet" in arrays else lines


def enumerated(arrays, X, Y):
    paths = np.array(list(product(range(3), repeat=len(X))))
    chances = arrays["startprob"][paths[:, 0]]
    for t, (x, y) in enumerate(zip(X, Y)):
        if t:
            logits = arrays["transition_intercepts"] + arrays["transition_coefs"] @ x
            chances = chances * softmax(logits, axis=1)[paths[:, t - 1], paths[:, t]]
        if np.isnan(y):
            continue
        if "alphabet" in arrays:
            each = state_outputs(arrays, x)[:, int(y)]
        else:
            each = norm.pdf(y, state_outputs(arrays, x), np.sqrt(arrays["covariances"]))
        chances = chances * each.ravel()[paths[:, t]]
    return paths, chances


def marginals(paths, chances):
    return np.tensordot(chances / chances.sum(), np.eye(3)[paths], 1)


def switching(discrete=False, sign=1):
    """The first input moves the state, and the state sets the second one's slope."""
    moves = np.zeros((2, 2, 2))
    moves[:, 1, 0] = 1.5 * sign
    own = {"intercepts": np.zeros((2, 1)), "covariances": [[0.25], [0.25]]}
    own["coefs"] = [[[0, -1]], [[0, 1]]]
    if discrete:
        own = {"intercepts": np.zeros((2, 2)), "alphabet": "ab"}
        own["coefs"] = [[[0, 0], [0, -4]], [[0, 0], [0, 4]]]
    return InputOutputHMM.from_params(
        startprob=[0.5, 0.5],
        transition_intercepts=[[0, -2], [0, 2]],
        transition_coefs=moves,
        **own,
    )


def drawn(model, n_samples, n_frames, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_samples, n_frames, 2))
    return X, *model.sample(X, random_state=seed)


@both_kinds
def test_inference_equals_enumeration(discrete):
    arrays, x, y = tiny(discrete)
    model, X, Y = InputOutputHMM.from_params(**arrays), [x[:1], x], [y[:1], y]
    paths, chances = enumerated(arrays, x, y)
    assert_allclose(model.score_samples(X, Y)[1], np.log(chances.sum()))
    assert_allclose(model.score_frames(X, Y)[1].sum(), np.log(chances.sum()))
    assert_allclose(model.predict_proba(X, Y)[1], marginals(paths, chances))
    scores, best = model.decode(X, Y)
    assert_allclose(scores[1], np.log(chances.max()))
    assert_array_equal(best[1], paths[chances.argmax()])
    early = marginals(*enumerated(arrays, x[:2], y[:2]))[-1]
    assert_allclose(model.filter(X, Y)[1][1], early)

    def expected(known):
        states = marginals(*enumerated(arrays, x, np.where(known, y, np.nan)))
        return np.array([p @ state_outputs(arrays, u) for p, u in zip(states, x)])

    predict = model.predict_output_proba if discrete else model.predict
    assert_allclose(predict(X)[1], expected(False))
    gap = expected(True)[2]
    assert_allclose(model.impute(X, Y)[1][2], gap.argmax() if discrete else gap)
    ahead = model.forecast([x[:2]], 3, y=[y[:2]], inputs=[x[2:]])[0]
    assert_allclose(ahead, expected(np.arange(5) < 2)[2:])
    stream = model.stream()
    stream.update(x[:1], y[:1])
    stream = pickle.loads(pickle.dumps(stream))
    assert_allclose(stream.update(x[1:2], y[1:2])[0], early)
    assert_allclose(stream.forecast(x[2:]), ahead)


@both_kinds
@pytest.mark.parametrize(
    "name", ["intercepts", "coefs", "transition_intercepts", "transition_coefs"]
)
def test_scores_equal_finite_differences(discrete, name):
    arrays, x, y = tiny(discrete)
    expected = []
    for step in 1e-5 * np.eye(arrays[name].size).reshape(-1, *arrays[name].shape):
        up, down = (
            enumerated(arrays | {name: arrays[name] + s}, x, y)[1].sum()
            for s in (step, -step)
        )
        expected.append(np.log(up / down) / 2e-5 / len(x))
    base = FrozenEstimator(InputOutputHMM.from_params(outputs=0, **arrays))
    space = FisherScoreSpace(
        base, wrt=name, metric="identity", signed_sqrt=False, normalize=False
    )
    rows = space.fit_transform([np.c_[y, x][:2], np.c_[y, x]])
    assert_allclose(rows[1], expected, atol=1e-7)
    assert len(space.get_feature_names_out()) == rows.shape[1]


def test_without_inputs_it_is_the_plain_hmm():
    rng = np.random.default_rng(0)
    X = [rng.normal(3.0 * rng.integers(2, size=30).repeat(4)) for _ in range(5)]
    plain = GaussianHMM(2, tol=1e-11, random_state=0).fit(X)
    model = InputOutputHMM(2, outputs=0, alpha=0, tol=1e-11, random_state=0).fit(X)
    order = model.intercepts_[:, 0].argsort()
    transmat = softmax(model.transition_intercepts_, axis=1)[np.ix_(order, order)]
    assert_allclose(transmat, plain.transmat_, atol=1e-5)
    assert_allclose(model.bic(X), plain.bic(X))
    ahead = model.forecast(X, 3, return_std=True)
    assert_allclose(ahead, plain.forecast(X, 3, return_std=True), atol=1e-4)


def test_one_state_is_a_linear_or_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(5, 2, size=(200, 2))
    y = x @ [1, -1] + rng.normal(size=200)
    line = LinearRegression().fit(x, y).predict(x)
    assert_allclose(
        InputOutputHMM(1, alpha=0).fit([x], [y]).predict([x])[0][:, 0], line, 1e-6
    )
    model = InputOutputHMM(1, emission="categorical", alpha=0, tol=1e-12)
    shares = model.fit([x], [y > 0]).predict_output_proba([x])[0]
    peer = LogisticRegression(C=np.inf, tol=1e-10).fit(x, y > 0)
    assert_allclose(shares, peer.predict_proba(x), atol=1e-5)


@pytest.mark.slow
@both_kinds
def test_recovers_what_it_sampled_from(discrete):
    truth = switching(discrete)
    X, Y, _ = drawn(truth, 30, 200)
    model = InputOutputHMM(emission=truth.emission, tol=1e-6, random_state=0).fit(X, Y)
    assert np.diff(model.history_).min() > -1e-8
    slopes = model.coefs_[:, 1] - model.coefs_[:, 0] if discrete else model.coefs_[:, 0]
    low, high = order = slopes[:, 1].argsort()
    assert_allclose(slopes[order], truth.coefs_[:, -1], atol=0.5 if discrete else 0.04)
    for array, true in (
        (model.transition_intercepts_, [-2, 2]),
        (model.transition_coefs_, [[1.5, 0], [1.5, 0]]),
    ):
        assert_allclose((array[:, high] - array[:, low])[order], true, atol=0.35)
    online = InputOutputHMM(emission=truth.emission, random_state=0)
    for k in range(0, 30, 2):
        online.partial_fit(X[k : k + 2], Y[k : k + 2])
    assert online.score(X, Y) > truth.score(X, Y) - 1


@pytest.mark.parametrize("kind", ALL_COVARIANCE_TYPES)
def test_em_never_falls_with_gaps_in_the_outputs(kind):
    X, Y, _ = drawn(switching(), 3, 50)
    Y = np.stack(Y) + np.random.default_rng(1).normal(size=(3, 50, 3))
    Y.flat[::7] = np.nan
    model = InputOutputHMM(covariance_type=kind, init="random", tol=0, max_iter=12)
    history = model.set_params(random_state=0).fit(X, Y).history_
    assert np.diff(history).min() > -1e-8
    assert history[-1] > history[0]


def test_pieces_of_a_long_sequence_change_nothing(monkeypatch):
    X, Y, _ = drawn(switching(), 1, 700)

    def results():
        start = {"intercepts": [[0], [0]], "coefs": [[[0, -1]], [[0, 2]]]}
        model = InputOutputHMM(init=start, max_iter=3).fit(X, Y)
        paths = model.decode(X, Y)[1][0]
        return model.history_, model.predict_proba(X, Y)[0], paths, model.predict(X)[0]

    whole = results()
    monkeypatch.setattr(_sequences, "_BLOCK_CELLS", 1)
    for actual, expected in zip(results(), whole):
        assert_allclose(actual, expected, atol=1e-9)


def test_units_and_offsets_do_not_matter():
    X, Y, _ = drawn(switching(), 4, 100)
    moved, model = X * [1e-8, 1e6] + [0, 1e9], InputOutputHMM(random_state=0)
    expected = np.stack(model.fit(X, Y).predict(X))
    actual = np.stack(model.fit(moved, Y * 1e-6).predict(moved))
    assert_allclose(actual * 1e6, expected, atol=1e-5)


def test_known_states_topology_and_frozen_arrays():
    X, Y, paths = drawn(switching(), 6, 100)
    labels = [None, *(1 - path for path in paths[1:])]
    model = InputOutputHMM(frozen="transition_coefs").fit(X, Y, states=labels)
    assert_allclose(model.coefs_[:, 0, 1], [1, -1], atol=0.1)
    assert not model.transition_coefs_.any()
    ordered = InputOutputHMM(3, topology="left-right").fit(X, Y)
    assert set(np.diff(np.stack(ordered.decode(X, Y)[1])).flat) == {0, 1}
    with pytest.raises(ValueError, match="forbids"):
        ordered.fit(X, Y, states=labels)


@pytest.mark.like_cases(1)
@pytest.mark.parametrize(("discrete", "criterion"), [(1, "ml"), (0, "ml"), (0, "mmi")])
def test_classifies_by_how_outputs_answer_inputs(discrete, criterion):
    X, y = [], np.repeat([0, 1], 20)
    for sign in (1, -1):
        inputs, outputs, _ = drawn(switching(discrete, sign), 20, 80, sign + 1)
        X += [
            pd.DataFrame({"y": np.ravel(v), "a": u[:, 0], "b": u[:, 1]})
            for u, v in zip(inputs, outputs)
        ]
    kind = "categorical" if discrete else "gaussian"
    base = InputOutputHMM(outputs="y", emission=kind, tol=1e-3, random_state=0)
    model = GenerativeClassifier(base, criterion=criterion, likelihood_scale=1)
    assert model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


def test_grid_search_takes_output_sequences():
    X, Y, _ = drawn(switching(), 6, 60)
    search = GridSearchCV(InputOutputHMM(random_state=0), {"n_states": [1, 2]}, cv=2)
    assert search.fit(X, Y).best_params_ == {"n_states": 2}


@pytest.mark.like_cases
@pytest.mark.filterwarnings("ignore:The training data never visit")
@pytest.mark.parametrize("emission", ["gaussian", "categorical"])
@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (np.ones((9, 2)), np.ones(9)),
        (np.ones((1, 2)), np.ones(1)),
        (np.arange(18.0).reshape(9, 2), np.arange(9) // 5),
        (np.eye(9, 2), np.r_[1, np.full(8, np.nan)]),
    ],
)
def test_degenerate_data_give_a_finite_model(x, y, alpha, emission):
    model = InputOutputHMM(3, emission=emission, alpha=alpha, random_state=0)
    assert np.isfinite(model.fit([x], [y]).score([x, x + 5], [y, y + 7]))


@pytest.mark.parametrize(
    ("settings", "x", "Y", "message"),
    [
        ({}, np.ones(4), None, "name their columns in outputs"),
        ({}, np.ones(4), [np.ones(3)], "4 frames in X, but 3 in y"),
        ({}, np.ones(4), [np.full(4, np.inf)], "Sequence 0 of y contains infinity"),
        ({}, np.array([1, np.nan]), [np.ones(2)], "inputs .* cannot be NaN"),
        ({"n_states": 1000}, np.ones(4), [np.ones(4)], "1,000,000 trans.*GaussianHMM"),
        ({"frozen": "transition_intercepts"}, np.ones(4), [np.ones(4)], "only with"),
    ],
)
def test_bad_input_is_named(settings, x, Y, message):
    with pytest.raises(ValueError, match=message):
        InputOutputHMM(**settings).fit([x], Y)
