"""N-gram models against slow references that count with dictionaries."""

import itertools
import math
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.language import SMOOTHINGS, load_ptb
from skgm.discriminant import GenerativeClassifier
from skgm.language import NGramModel
from skgm.language._base import BaseLanguageModel

every_smoothing = pytest.mark.parametrize("smoothing", SMOOTHINGS)


def zipf_text(n_sentences, seed=0):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 9, n_sentences)
    # The draws of `rng.zipf` differ between NumPy's versions.
    return [[f"w{int(u**-2.5) % 400}" for u in rng.random(n)] for n in lengths]


def dna(lengths, seed=0):
    """A base repeats the one two places before it four times in five."""
    rng, strings = np.random.default_rng(seed), []
    for n in lengths:
        bases = rng.choice(list("ACGT"), n).tolist()
        for t in np.flatnonzero(rng.random(n - 2) < 11 / 15):
            bases[t + 2] = bases[t]
        strings.append("".join(bases))
    return strings


def events(X, order):
    for sentence in X:
        padded = ("<s>", *sentence, "</s>")
        for t in range(1, len(padded)):
            yield padded[max(t - order + 1, 0) : t + 1]


def count(X, order):
    return Counter(g[k:] for g in events(X, order) for k in range(len(g)))


def followers(counts):
    table = {}
    for gram, c in counts.items():
        table.setdefault(gram[:-1], {})[gram[-1]] = c
    return table


def counts_of_counts(counts, length):
    return Counter(c for gram, c in counts.items() if len(gram) == length)


def assert_scores(model, probability, X):
    expected = [
        sum(math.log(probability(g)) for g in events([x], model.order)) for x in X
    ]
    assert_allclose(model.score_samples(X), expected, 1e-9)


def known(X, model):
    words = set(model.vocabulary_)
    return [[w if w in words else "<unk>" for w in x] for x in X]


@pytest.mark.parametrize("order", [1, 2, 3])
def test_kneser_ney_equals_its_definition(order):
    X = zipf_text(1500)
    raw = count(X, order)
    before = Counter(g[1:] for g in raw)
    counts = {
        g: c if len(g) == order or g[0] == "<s>" else before[g] for g, c in raw.items()
    }
    table, size = followers(counts), len({w for x in X for w in x}) + 2

    @cache
    def discount(length, c):
        n, c = counts_of_counts(counts, length), min(c, 3)
        return c and c - (c + 1) * n[1] / (n[1] + 2 * n[2]) * n[c + 1] / n[c]

    def probability(g):
        lower = probability(g[1:]) if len(g) > 1 else 1 / size
        if not (seen := table.get(g[:-1])):
            return lower
        c, freed = seen.get(g[-1], 0), sum(discount(len(g), c) for c in seen.values())
        return (c - discount(len(g), c) + freed * lower) / sum(seen.values())

    model = NGramModel(order, singleton_share=0).fit(X)
    assert_scores(model, probability, known(zipf_text(40, 1), model))


def test_katz_equals_its_definition():
    X = zipf_text(3000)
    X[0] = ["<unk>"]
    counts = count(X, 3)
    table = followers(counts)

    @cache
    def discounted(length, c):
        n = counts_of_counts(counts, length)
        if length == 1:
            return c
        # The highest limit under which every count is lowered, and stays positive.
        for limit in range(5, 1, -1):
            common = (limit + 1) * n[limit + 1] / n[1]
            kept = {
                r: r * ((r + 1) * n[r + 1] / n[r] / r - common) / (1 - common)
                for r in range(1, limit + 1)
            }
            if all(0 < value < r for r, value in kept.items()):
                return kept.get(c, c)

    @cache
    def probability(g):
        if not (seen := table.get(g[:-1])):
            return probability(g[1:])
        whole = all(discounted(len(g), c) == c for c in seen.values())
        total = sum(seen.values()) + (len(g) > 1 and whole)
        if g[-1] in seen:
            return discounted(len(g), seen[g[-1]]) / total
        spare = 1 - sum(probability((*g[:-1], w)) for w in seen)
        room = 1 - sum(probability((*g[1:-1], w)) for w in seen)
        return spare / room * probability(g[1:])

    model = NGramModel(smoothing="katz").fit(X)
    assert_scores(model, probability, known(zipf_text(40, 1), model))


def test_interpolation_weights_maximise_the_deleted_likelihood(monkeypatch):
    monkeypatch.setattr("skgm.language._ngram_smoothing._EM_TOL", 1e-12)
    X = [*dna([12] * 15), "AT", ["<unk>"] * 2]
    model = NGramModel(smoothing="deleted-interpolation").fit(X)
    table = followers(count(X, 3))
    used = set()

    def probability(g, weights, deleted=0):
        seen = Counter(table.get(g[:-1], {})) - Counter({g[-1]: deleted})
        if len(g) == 1:
            return seen[g[0]] / seen.total()
        lower = probability(g[1:], weights, deleted)
        if not (total := seen.total()):
            return lower
        at = len(g) - 2, int(math.log2(total)), int(3 * math.log2(total / len(seen)))
        used.add(at := (*at[:2], min(at[2], 11)))
        return weights[at] * seen[g[-1]] / total + (1 - weights[at]) * lower

    def objective(weights):
        fit = sum(math.log(probability(g, weights, 1)) for g in events(X, 3))
        return fit + np.log(weights * (1 - weights)).sum()

    weights = model.interpolation_weights_
    assert_scores(model, lambda g: probability(g, weights), dna([9] * 5, 1))
    best = objective(weights)
    for at, step in itertools.product(sorted(used), (-0.005, 0.005)):
        moved = weights.copy()
        moved[at] += step
        assert objective(moved) < best
    assert (np.diff(model.history_) > -1e-12).all()


@pytest.mark.parametrize("smoothing", SMOOTHINGS[1:])
def test_singleton_rule(smoothing):
    model = NGramModel(1, smoothing=smoothing).fit(["aaab", "acd"])
    assert model.vocabulary_.tolist() == [*"abcd", "<unk>", "</s>"]
    assert_allclose(9 * model.next_word_proba([""])[0], [4, 0.5, 0.5, 0.5, 1.5, 2])


CORPORA = {
    "text": (zipf_text(60), None),
    "fractions": (zipf_text(60), np.random.default_rng(0).random(60) * 3),
    "tiny weights": (zipf_text(20), 1e-12),
    "huge weights": (zipf_text(20), 1e12),
    "dna": (dna([3000]), None),
    "one word": (["a"], None),
    "no word": ([[]], None),
    "copies": (["abc"] * 50, None),
    "missing": ([["a", None, "b", "a"], [np.nan, "b"], [None]], None),
    "no unseen word": ([["a", "<unk>"], ["<unk>", "<unk>", "a", "a"], []], None),
}


@pytest.mark.like_cases
@every_smoothing
@pytest.mark.parametrize("name", CORPORA)
@pytest.mark.parametrize("order", [1, 2, 4, 7])
def test_distributions_are_positive_and_sum_to_one(smoothing, name, order):
    X, weights = CORPORA[name]
    model = NGramModel(order, smoothing=smoothing).fit(X, sample_weight=weights)
    rng, words = np.random.default_rng(0), [*model.vocabulary_[:-1][:3], "new", None]
    unseen = [[words[k] for k in rng.integers(len(words), size=n)] for n in range(30)]
    seen = [x[:n] for x in X for n in range(min(len(x), 40) + 1)]
    table = model.next_word_proba(seen + unseen)
    assert_allclose(table.sum(axis=1), 1, 1e-9)
    assert (table > 0).all()


@every_smoothing
def test_unseen_word_has_a_finite_perplexity_that_counts_the_end(smoothing):
    model = NGramModel(smoothing=smoothing).fit(["abc", "acb", "bca"])
    steps = model.next_word_proba(["", "a", "az"])[[0, 1, 2], [0, -2, -1]]
    assert model.perplexity(["az"]) == pytest.approx(steps.prod() ** (-1 / 3))
    assert model.perplexity(["az"]) < 20
    after = model.next_word_proba(["az", "azb"])[[0, 1], [1, -1]]
    assert model.score_samples([["a", None, "b"]]) == pytest.approx(
        np.log(steps[0] * after.prod())
    )


@every_smoothing
def test_search_finds_the_order_and_entropy_of_dna(smoothing):
    search = GridSearchCV(
        NGramModel(smoothing=smoothing), {"order": [1, 2, 3, 6]}, cv=2
    )
    model = search.fit(dna([2000] * 4)).best_estimator_
    assert model.order == 3
    true = math.exp(-0.8 * math.log(0.8) - 0.2 * math.log(0.2 / 3))
    assert model.perplexity(dna([5000], 1)) == pytest.approx(true, rel=0.04)


@every_smoothing
def test_class_that_knows_few_words_does_not_win_by_unknown_ones(smoothing):
    rng = np.random.default_rng(0)
    large = (rng.zipf(1.2, (150, 8)) % 300).tolist()
    small = rng.integers(1000, 1040, size=(5, 8)).tolist()
    y = ["large"] * 100 + ["small"] * 5
    base = NGramModel(2, smoothing=smoothing)
    model = GenerativeClassifier(base, priors="uniform").fit(large[:100] + small, y)
    assert (model.predict(large[100:]) == "large").mean() > 0.85
    assert (model.predict(small) == "small").all()
    assert_array_equal(*(each.vocabulary_ for each in model.estimators_))
    assert base.vocabulary is None
    both = large[100:] + small
    apart = base.fit(small).score_samples(both)
    assert (apart > base.fit(large[:100]).score_samples(both))[:-5].mean() > 0.9


@pytest.mark.parametrize("search", [False, True])
def test_wrapped_models_share_a_vocabulary(search):
    X, y = zipf_text(40), [0] * 34 + [1] * 6
    lines = [" ".join(x) for x in X]
    split = FunctionTransformer(lambda lines: [line.split() for line in lines])
    base = make_pipeline(split, NGramModel(2))
    if search:
        base = GridSearchCV(base, {"ngrammodel__order": [2]}, cv=2)
    expected = GenerativeClassifier(NGramModel(2)).fit(X, y).predict_log_proba(X)
    actual = GenerativeClassifier(base).fit(lines, y).predict_log_proba(lines)
    assert_allclose(actual, expected)


@every_smoothing
@pytest.mark.parametrize("vocabulary", [None, "ab"])
def test_words_after_a_gap_back_off(smoothing, vocabulary):
    X = ["abab", "aab", ["<unk>" if vocabulary is None else "b", "a"]]
    model = NGramModel(2, smoothing=smoothing, vocabulary=vocabulary).fit(X)
    unigrams = np.exp(model.log_probabilities_[0][:-1])
    assert_allclose(model.next_word_proba([["a", None]])[0], unigrams)
    model.fit([*X, *[["a", np.nan, "b"]] * 9])
    assert model.counts_[0][-2] == 12  # Gaps are not ends of sentences.
    after = model.next_word_proba([[None]])[0]
    assert after.sum() == pytest.approx(1)
    assert after[1] > 0.8


def test_words_and_characters_are_not_mistaken_for_each_other():
    with pytest.raises(ValueError, match="Sequence 1 of X is a string"):
        NGramModel().fit([["a", "cat"]]).score([["a"], "a cat"])
    with pytest.raises(ValueError, match="knows none of the words"):
        NGramModel().fit(["one two"])._automaton(["one", "two"])


def test_declared_vocabulary():
    closed = NGramModel(vocabulary="TGCA").fit(["ACCA"])
    assert closed.vocabulary_.tolist() == [*"TGCA", "</s>"]
    assert np.isfinite(closed.score(["GT"]))
    for call in (closed.fit, closed.score):
        with pytest.raises(ValueError, match="Sequence 2 of X holds 'N'"):
            call(["A", "", "CN"])
    with pytest.raises(ValueError, match="'N' is not in"):
        closed._automaton(["A", "N"])
    cut = NGramModel(vocabulary=["<unk>", "a"]).fit(["abca"])
    spelled = NGramModel().fit([["a", "<unk>", "<unk>", "a"]])
    assert cut.score(["aza"]) == spelled.score(["aza"])


@pytest.mark.parametrize("marker", ["<s>", "</s>"])
def test_markers_in_the_text_are_refused(marker):
    with pytest.raises(ValueError, match=f"Sequence 1 of X holds '{marker}'"):
        NGramModel().fit([["a"], ["a", marker]])


def test_containers_and_token_types_are_equivalent():
    X = [[10, 2, 2], [], [2, 10]]
    expected = NGramModel().fit(X)
    assert expected.vocabulary_.tolist() == [2, 10, "<unk>", "</s>"]
    pairs = [[(w, "tag") for w in x] for x in X]
    for same in (pd.Series(X), [np.array(x) for x in X], ["baa", "", "ab"], pairs):
        actual = NGramModel().fit(same).score_samples(same)
        assert_allclose(actual, expected.score_samples(X))


def test_sentences_are_drawn_as_often_as_their_probability():
    model = NGramModel().fit(["ab", "abb", "b", "", "ab"])
    drawn = Counter(map(tuple, model.sample(20_000, random_state=0)))
    sentences, times = zip(*drawn.most_common(8))
    expected = np.exp(model.score_samples(sentences))
    assert_allclose(np.array(times) / 20_000, expected, atol=0.008)
    assert max(map(len, model.sample(50, max_length=2, random_state=0))) == 2


def accept(automaton, numbers):
    state, total = automaton.start, 0.0
    for number in numbers:
        while True:
            assert state >= 0
            first, last = automaton.offsets[state : state + 2]
            labels = automaton.arc_words[first:last].tolist()
            assert labels == sorted(set(labels))
            if number in labels:
                break
            total += automaton.backoff_scores[state]
            state = automaton.backoff_targets[state]
        total += automaton.arc_scores[first + labels.index(number)]
        state = automaton.arc_targets[first + labels.index(number)]
    return total + automaton.final_scores[state]


@every_smoothing
@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize("build", [NGramModel._automaton, BaseLanguageModel._automaton])
def test_automaton_scores_as_the_model(smoothing, order, build):
    X = [["<unk>" if w == "w4" else w for w in x] for x in zipf_text(100)]
    model = NGramModel(order, smoothing=smoothing).fit(X)
    words = ["w3", "new", "w1", "newer", "w2"]
    automaton, rng = build(model, words), np.random.default_rng(0)
    paths = [rng.integers(5, size=n % 9).tolist() for n in range(200)]
    expected = model.score_samples([[words[k] for k in path] for path in paths])
    assert_allclose([accept(automaton, path) for path in paths], expected)


def test_only_the_expanded_automaton_has_a_size_limit():
    model = NGramModel(5).fit(zipf_text(100))
    words = model.vocabulary_[:-2]
    assert len(model._automaton(words).arc_words) < 2000
    with pytest.raises(ValueError, match="limit"):
        BaseLanguageModel._automaton(model, words)


@pytest.mark.slow
def test_published_perplexities(shared_data):
    train, test = (load_ptb(shared_data / "text", s) for s in ("train", "test"))
    for order, published in ((3, 148.3), (5, 141.2)):
        perplexity = NGramModel(order).fit(train).perplexity(test)
        assert perplexity == pytest.approx(published, rel=0.01)
