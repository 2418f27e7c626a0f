"""Class, maximum entropy and interpolated models, against obvious references."""

from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize_scalar
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from skgm.discriminant import GenerativeClassifier
from skgm.language import (
    ClassNGramModel,
    InterpolatedLanguageModel,
    MaxEntLanguageModel,
    NGramModel,
)
from skgm.language._maxent_features import NestedFeatures
from skgm.language._ngram import backoff_table, count_ngrams
from skgm.language._vocabulary import code_sentences


def mixture(*models, **parameters):
    return InterpolatedLanguageModel(list(zip("abc", models)), **parameters)


def text(n=60, seed=0, groups=("abc", "de", "fgh")):
    """Sentences that cycle through the groups."""
    rng = np.random.default_rng(seed)
    return [
        "".join(rng.choice(list(groups[t % 3])) for t in range(rng.integers(1, 8)))
        for _ in range(n)
    ]


every_model = pytest.mark.parametrize(
    "model",
    [
        ClassNGramModel(1, n_classes=2),
        ClassNGramModel(n_classes=3),
        ClassNGramModel(2, classes={"a": 0, "b": 0, "q": 0, "d": 1}, smoothing="katz"),
        MaxEntLanguageModel(1),
        MaxEntLanguageModel(4),
        MaxEntLanguageModel(alpha=1e-6),
        mixture(NGramModel(1), mixture(ClassNGramModel(), MaxEntLanguageModel(2))),
    ],
)


@every_model
@pytest.mark.parametrize("vocabulary", [None, [*"zyqabcdefgh", "<unk>"]])
@pytest.mark.parametrize("X", [text(), [*text(), "ayz", ["a", None, "b"]], [""], ["a"]])
def test_distributions_sum_to_one(model, vocabulary, X):
    if X == [""] and getattr(model, "classes", None):
        X = ["a", ""]  # Given classes must name some word of the vocabulary.
    model = clone(model).set_params(vocabulary=vocabulary).fit(X)
    histories = [h for n in range(4) for h in product("adfy?", repeat=n)]
    table = model.next_word_proba(histories)
    assert_allclose(table.sum(axis=1), 1, 1e-8)
    assert (table > 0).all()


@every_model
def test_automaton_scores_as_the_model(model):
    model = clone(model).fit([*text(), "ayz"])
    words = list("f?abd!")
    graph = model._automaton(words)
    sentences = [s for n in range(5) for s in product(words, repeat=n)]
    scores = np.zeros(len(sentences))
    for index, sentence in enumerate(sentences):
        state = graph.start
        for word in map(words.index, sentence):
            while word not in (
                arcs := graph.arc_words[
                    slice(*graph.offsets[state : state + 2])
                ].tolist()
            ):
                scores[index] += graph.backoff_scores[state]
                state = graph.backoff_targets[state]
                assert state >= 0
            arc = graph.offsets[state] + arcs.index(word)
            scores[index] += graph.arc_scores[arc]
            state = graph.arc_targets[arc]
        scores[index] += graph.final_scores[state]
    assert_allclose(scores, model.score_samples(sentences))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (ClassNGramModel(), "order"),
        (MaxEntLanguageModel(), "order"),
        (mixture(NGramModel(1), ClassNGramModel()), "b__order"),
    ],
)
def test_grid_search_alone_and_in_a_classifier(model, name):
    assert GridSearchCV(model, {name: [1, 2]}, cv=2).fit(text()).best_index_ == 1
    X, y = text() + text(groups=("abc", "fgh", "de")), np.repeat([0, 1], 60)
    grid = {f"estimator__{name}": [1, 2]}
    search = GridSearchCV(GenerativeClassifier(model), grid, cv=2).fit(X, y)
    assert search.predict(["adfa?", "afda?"]).tolist() == [0, 1]


def test_exchange_finds_planted_classes():
    model = ClassNGramModel(n_classes=3).fit(text())
    found = {
        "".join(model.vocabulary_[:8][model.word_classes_[:8] == c]) for c in range(3)
    }
    assert found == {"abc", "de", "fgh"}


@pytest.mark.parametrize("seed", range(4))
def test_no_single_move_improves_the_classes(seed):
    rng = np.random.default_rng(seed)
    X = [rng.zipf(1.4, 6) % 12 for _ in range(40)]
    bigrams = [pair for s in X for pair in pairwise(["$", *s.tolist(), "$"])]
    words = Counter(w for _, w in bigrams)

    def likelihood(of):
        pairs = Counter((of[v], of[w]) for v, w in bigrams)
        sizes = Counter(of[w] for _, w in bigrams)
        return sum(
            np.log(pairs[of[v], of[w]] / sizes[of[v]] * words[w] / sizes[of[w]])
            for v, w in bigrams
        )

    model = ClassNGramModel(n_classes=4, tol=0).fit(X)
    found = dict(zip(model.vocabulary_, model.word_classes_)) | {"$": "$"}
    best = likelihood(found)
    assert_allclose(model.history_[-1], best)
    assert (np.diff(model.history_) >= 0).all()
    for word, other in product(words.keys() - {"$"}, range(4)):
        assert likelihood(found | {word: other}) <= best + 1e-9


def test_singletons_give_half_to_the_unknown_word_in_each_class():
    classes = dict(zip("abcxy", "LLLRR"))
    model = ClassNGramModel(2, classes=classes).fit(["ax", "ax", "bx", "cy"])
    chain = NGramModel(2, vocabulary=["L", "R"]).fit(["LR"] * 4)
    # "L" has more singletons, so it stands for an unknown word in a history.
    emissions = np.array([[4, 1, 1, 0, 0, 2, 0], [0, 0, 0, 6, 1, 1, 0], [0] * 6 + [8]])
    expected = chain.next_word_proba(["", "L", "R", "L"]) @ emissions / 8
    assert_allclose(model.next_word_proba(["", "b", "y", "?"]), expected)


def test_an_unseen_word_belongs_to_its_given_class():
    model = ClassNGramModel(classes={"a": 0, "b": 0}, vocabulary=list("abx"))
    seen, unseen = model.fit(["xax"] * 3).score_samples(["xax", "xbx"])
    assert_allclose(seen - unseen, np.log(3 / 0.5))


def test_a_class_for_each_word_is_the_word_model():
    X, words = text(), list("abcdefgh")
    expected = NGramModel(vocabulary=words).fit(X).score_samples(text(seed=1))
    model = ClassNGramModel(classes={}, vocabulary=words).fit(X)
    assert_allclose(model.score_samples(text(seed=1)), expected)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_maxent_gradient(order):
    corpus = code_sentences([*text(5), ["a", None, "b"]], None, [1, 2, 0.5, 0, 1, 3])
    features = NestedFeatures(*count_ngrams(corpus, order))
    point = np.random.default_rng(0).normal(size=len(features.counts))
    numeric = approx_fprime(point, lambda w: features.loss(w, 0.3)[0], 1e-7)
    assert_allclose(features.loss(point, 0.3)[1], numeric, atol=1e-4)


def test_maxent_is_a_softmax_that_meets_its_constraints():
    X = text(15)
    model = MaxEntLanguageModel(tol=0).fit(X)
    names, table = (
        np.append(model.vocabulary_, "<s>"),
        backoff_table(model.ngram_model_),
    )
    weights = {
        tuple(names[codes]): weight
        for level, row in enumerate(model.coef_)
        for codes, weight in zip(table.spell(level, np.arange(len(row))), row)
    }
    surplus = Counter()
    for sentence in X:
        for t, said in enumerate([*sentence, "</s>"]):
            history = ("<s>", *sentence[:t])
            active = [{(*history, w)[-n:] for n in (1, 2, 3)} for w in names[:-1]]
            p = softmax([sum(weights.get(g, 0) for g in grams) for grams in active])
            assert_allclose(model.next_word_proba([sentence[:t]])[0], p)
            for word, grams, share in zip(names, active, p):
                surplus.update(dict.fromkeys(grams, (word == said) - share))
    actual = [surplus[gram] for gram in weights]
    assert_allclose(actual, model.alpha * np.array([*weights.values()]), atol=1e-4)


@pytest.mark.parametrize("model", [MaxEntLanguageModel(), ClassNGramModel(n_classes=3)])
def test_running_out_of_iterations_is_reported(model):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert not model.set_params(max_iter=1).fit(text()).converged_


@pytest.mark.parametrize("weight", [1e4, 1e9])
def test_maxent_reaches_the_frequencies_when_counts_are_huge(weight):
    model = MaxEntLanguageModel().fit(
        ["abc", "abd"], sample_weight=[3 * weight, weight]
    )
    assert_allclose(np.exp(model.score_samples(["abc", "abd"])), [0.75, 0.25], 0.02)


def test_given_weights_average_the_members():
    members, starts = [NGramModel(1), MaxEntLanguageModel()], ["", "ad", "?h"]
    model = mixture(*members, weights=[0.3, 0.7]).fit(text())
    first, second = (m.fit(text()).next_word_proba(starts) for m in members)
    assert_allclose(model.next_word_proba(starts), 0.3 * first + 0.7 * second)


def test_em_finds_the_likeliest_weights_of_frozen_members():
    other = text(groups=("abc", "fgh", "de"))
    first = NGramModel(2, vocabulary=list("abcdefgh")).fit(text())
    second = NGramModel(3, vocabulary=list("hgfedcba")).fit(other)
    model = mixture(FrozenEstimator(first), FrozenEstimator(second))
    X = text(150, 1) + other[:40]

    def loss(w):
        return -clone(model).set_params(weights=[w, 1 - w]).fit(X).score(X)

    best = minimize_scalar(loss, bounds=(0, 1)).x
    assert_allclose(model.fit(X).weights_, [best, 1 - best], atol=2e-3)
    assert_allclose(loss(0), -second.score(X))


def test_weights_come_from_sentences_that_the_members_have_not_seen():
    noise = list(np.random.default_rng(0).integers(8, size=(200, 10)))
    model = mixture(NGramModel(1), MaxEntLanguageModel(5, alpha=0.01)).fit(noise)
    unigram, overfitted = model.estimators_
    assert overfitted.score(noise) > unigram.score(noise)
    assert model.weights_[0] > 0.7


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ClassNGramModel(classes={"noun": ["a"]}), "map words to labels"),
        (ClassNGramModel(classes={"a": [1, 2]}), "give 'a' one label"),
        (MaxEntLanguageModel(alpha=0), "alpha"),
        (mixture(NGramModel(), weights=[0.5]), "weights must sum to 1"),
        (mixture(GenerativeClassifier(NGramModel())), "'a' in estimators"),
        (mixture(NGramModel(vocabulary=["x"]), vocabulary=["x", "y"]), "has 'y'"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(text())


def test_huge_tables_are_refused():
    with pytest.raises(ValueError, match="at most 4000"):
        ClassNGramModel(n_classes=5000).fit([list(range(5000))])
    with pytest.raises(ValueError, match="arcs"):
        ClassNGramModel(4).fit([list(range(200))])._automaton(range(200))
