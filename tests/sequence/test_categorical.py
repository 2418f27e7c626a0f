"""CategoricalHMM and its count space, against enumeration and counts made by hand."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.splice import MODELS, splice_error
from skgm.discriminant import GenerativeClassifier
from skgm.kernels import AugmentedClassifier, MarginalizedCountSpace
from skgm.sequence import CategoricalHMM

TOKENS = [[0, 2, 1, 1, 3], [3], [1, None, 0, 2], [2, 2]]


def random_model(kind="ergodic"):
    rng = np.random.default_rng(0)
    transmat = rng.dirichlet(np.ones(3), 3)
    emissionprob = rng.dirichlet(np.ones(4), 3)
    if kind == "sparse":
        transmat = np.array([[0.5, 0.3, 0], [0, 0.6, 0.3], [0, 0, 0.7]])
        emissionprob[1] = [0.5, 0, 0.2, 0.3]
    return CategoricalHMM.from_params(
        startprob=[0.5, 0.3, 0.2],
        transmat=transmat,
        emissionprob=emissionprob,
        end="last" if kind == "sparse" else "any",
    )


def joint(model, tokens):
    """The probability of the tokens with each path."""
    result = {}
    for path in product(range(model.n_states), repeat=len(tokens)):
        p = model.startprob_[path[0]] * model.transmat_[path[:-1], path[1:]].prod()
        for state, token in zip(path, tokens):
            p *= 1 if token is None else model.emissionprob_[state, token]
        result[path] = p * (model.endprob_[path[-1]] if model.end == "last" else 1)
    return result


@pytest.mark.parametrize("kind", ["ergodic", "sparse"])
def test_inference_and_counts_equal_enumeration(kind):
    model = random_model(kind)
    space = MarginalizedCountSpace(FrozenEstimator(model), order=(1, 2)).fit(TOKENS)
    column = {name: k for k, name in enumerate(space.get_feature_names_out())}
    expected = np.zeros((len(TOKENS), len(column)))
    for row, tokens in zip(expected, TOKENS):
        paths = joint(model, tokens)
        total = sum(paths.values())
        assert_allclose(model.score([tokens]), np.log(total))
        assert tuple(model.predict([tokens])[0]) == max(paths, key=paths.get)
        for path, p in paths.items():
            names = [f"{i}_{a}" for i, a in zip(path, tokens)]
            pairs = zip(path, path[1:], tokens, tokens[1:])
            for name in names + ["_".join(map(str, pair)) for pair in pairs]:
                if p and "None" not in name:
                    row[column[name]] += p / total
    assert_allclose(space.transform(TOKENS).toarray(), expected, atol=1e-12)
    assert_allclose(space.gram(TOKENS), expected @ expected.T)
    assert_allclose(space.gram(TOKENS[:1], TOKENS), expected[:1] @ expected.T)


def test_derivatives_equal_finite_differences():
    model = random_model()
    engine, logits = model._model(), np.log(model.emissionprob_)
    statistics = engine.statistics(model._pack(TOKENS, reset=False), pooled=False)

    def at(step):
        model.emissionprob_ = softmax(logits + step.reshape(3, 4), axis=1)
        return model.score_samples(TOKENS)

    expected = np.transpose([(at(h) - at(-h)) / 2e-5 for h in 1e-5 * np.eye(12)])
    actual = engine.gradient(statistics, "emissionprob", False)
    assert_allclose(actual, expected, atol=1e-8)


@pytest.mark.parametrize("leave", [0, 0.1])
@pytest.mark.parametrize("rare", [0.2, 1e-200])
def test_pooled_statistics_are_the_sum_of_each_sequences(leave, rare):
    model = CategoricalHMM.from_params(
        startprob=[1, 0, 0],
        transmat=random_model().transmat_ * (1 - leave),
        endprob=[leave] * 3,
        emissionprob=[[1 - rare, rare, 0, 0], [0.1, 0, 0.5, 0.4], [0.3, 0, 0.1, 0.6]],
    )
    X = [[0], [1, None, 2], *model.sample(40, 400, random_state=0)[0]]
    data = replace(model._pack(X, reset=False), weights=np.linspace(1, 2, 42))
    pooled, each = (model._model().statistics(data, flag) for flag in (True, False))
    assert pooled.keys() == each.keys()
    for name, values in each.items():
        assert_allclose(pooled[name], values.sum(axis=0, keepdims=True), atol=1e-9)


def test_impossible_sequence_gives_no_nan():
    model = CategoricalHMM.from_params(
        startprob=[0.5, 0.5], transmat=np.full((2, 2), 0.5), emissionprob=[[1, 0]] * 2
    )
    X = [[0, 1, 0], [0, 0]]
    assert_allclose(model.score_samples(X), [-np.inf, 0], atol=1e-12)
    space = MarginalizedCountSpace(FrozenEstimator(model), order=(1, 2))
    assert_allclose(space.fit_transform(X).sum(axis=1), [0, 3])


@pytest.mark.parametrize(
    "convert",
    [
        lambda s: list(s),
        lambda s: np.array(list(s)),
        lambda s: s.encode(),
        lambda s: [(c, 1) for c in s],
        lambda s: [[ord(c)] for c in s],
        lambda s: np.array([[ord(c)] for c in s], np.int16),
        lambda s: np.array([ord(c) for c in s], float),
        lambda s: pd.Series(list(s), dtype="category"),
    ],
)
def test_kinds_of_token_are_equivalent(convert):
    X = ["aabacc", "abccc", "bbca"]
    model = CategoricalHMM(2, topology="left-right")
    expected = model.fit(X).score_samples(X)
    X = [convert(s) for s in X]
    assert_allclose(model.fit(X).score_samples(X), expected)


def test_kinds_of_missing_token_are_equivalent():
    X = [
        [1, None, 2],
        np.array([1, np.nan, 2]),
        pd.Series([1, pd.NA, 2], dtype="Int64"),
        np.ma.array([1, 9, 2], mask=[0, 1, 0]),
    ]
    model = random_model()
    assert_allclose(np.exp(model.score_samples(X)), sum(joint(model, X[0]).values()))


def test_unseen_tokens_are_finite_unless_the_alphabet_is_declared():
    X = [[0, 1, 3] * 20]
    for smoothing in (0.01, 0):
        model = CategoricalHMM(smoothing=smoothing, random_state=0).fit(X)
        assert np.isfinite(model.score_samples([[2], [0, 4]])).all()
    model = CategoricalHMM(alphabet=range(4), random_state=0).fit(X)
    assert np.isfinite(model.score([[2]]))
    with pytest.raises(ValueError, match="Sequence 1 of X holds 4"):
        model.score_samples([[2], [0, 4]])


def test_unseen_tokens_get_half_of_the_singletons():
    model = CategoricalHMM(2, topology=np.eye(2, k=1), end="last", smoothing=0)
    model.fit(["ax", "ay", "az", "az"])
    expected = [[1, 0, 0, 0, 0], [0, 1 / 8, 1 / 8, 1 / 2, 1 / 4]]
    assert_allclose(model.emissionprob_, expected, atol=1e-12)


@pytest.mark.parametrize("bad", ["", None, [[1, 2]], np.ones((3, 2)), [np.inf], 3])
def test_bad_sequence_is_named(bad):
    with pytest.raises((TypeError, ValueError), match="Sequence 1"):
        CategoricalHMM().fit(["ab", bad])


def test_starting_columns_must_be_unambiguous():
    start = {"emissionprob": np.full((2, 4), 0.25)}
    with pytest.raises(ValueError, match="alphabet"):
        CategoricalHMM(init=start).fit([[0, 1, 3]])
    model = CategoricalHMM(init=start, frozen="emissionprob").fit(["abcd"])
    assert_allclose(model.emissionprob_[:, :4], 0.25)


@pytest.mark.parametrize("smoothing", [0, 0.01, 5])
@pytest.mark.filterwarnings("ignore:The training data never visit")
def test_objective_never_falls(smoothing):
    X = random_model().sample(5, 12, random_state=0)[0]
    model = CategoricalHMM(3, smoothing=smoothing, tol=0, max_iter=60, random_state=0)
    assert np.diff(model.fit(X).history_).min() > -1e-9


@pytest.mark.like_cases
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("moves", [0, 1], ids=["sticky", "cyclic"])
def test_default_start_finds_the_sampled_model(moves, seed):
    truth = CategoricalHMM.from_params(
        startprob=np.full(4, 0.25),
        transmat=0.9 * np.roll(np.eye(4), moves, axis=1) + 0.025,
        emissionprob=np.random.default_rng(seed).dirichlet(np.full(8, 0.5), 4),
        alphabet="abcdefgh",
    )
    X = truth.sample(30, 100, random_state=seed)[0]
    assert CategoricalHMM(4, random_state=seed).fit(X).score(X) > truth.score(X)


def test_class_models_share_an_alphabet():
    model = GenerativeClassifier(CategoricalHMM(1)).fit(
        ["ab", "ba", "cd", "dc"], [0, 0, 1, 1]
    )
    assert [m.alphabet_.tolist() for m in model.estimators_] == [list("abcd")] * 2
    assert_array_equal(model.predict(["az", "zd"]), [0, 1])


def test_large_alphabets_count_only_the_pairs_seen():
    space = MarginalizedCountSpace(CategoricalHMM(1), order=2).fit([range(100)])
    assert space.transform([[0, 1, 0, 1, 7]]).toarray().tolist() == [[2] + [0] * 98]


@pytest.mark.like_cases
@pytest.mark.parametrize("words", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        AugmentedClassifier(),
        make_pipeline(MarginalizedCountSpace(order=2), LinearSVC()),
    ],
)
def test_classifiers_tell_runs_from_alternation(model, words):
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    walks = [np.cumsum(rng.random(rng.integers(30, 50)) < 0.2 + 0.6 * k) for k in y]
    X = [[("up", "down")[step % 2] for step in walk] for walk in walks]
    X = X if words else ["".join(word[0] for word in tokens) for tokens in X]
    assert model.fit(X[:50], y[:50]).score(X[50:], y[50:]) > 0.9


@pytest.mark.slow
def test_splice_junctions(shared_data):
    # The chain has only one path, so the first EM step is the last that moves.
    model = clone(MODELS["the same, augmented"])
    model.set_params(estimator__max_iter=1, estimator__tol=0)
    assert splice_error(model, shared_data / "splice.npz") <= 0.047
