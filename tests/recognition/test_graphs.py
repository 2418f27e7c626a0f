"""Training, alignment, search and MMI against enumeration of every path."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from skgm._data import Sequences
from skgm._emissions import Diagonal, Gaussians, Mixture
from skgm.language import NGramModel
from skgm.recognition import _trellis
from skgm.recognition._alignment import Aligner
from skgm.recognition._embedded import EmbeddedModel, with_graphs
from skgm.recognition._mmi import Contest, word_loop
from skgm.recognition._search import Search, free_loop
from skgm.recognition._transcripts import Transcripts
from skgm.recognition._units import Units, left_right
from skgm.recognition._word_models import word_models

LEXICON = {
    "x": {("a", "b"): 0.7, ("a",): 0.3},
    "y": {("b",): 1.0},
    "z": {("b", "a"): 1.0},
}
STAYS, SILENCE = {"a": 0.6, "b": 0.2, "sil": 0.7}, 0.35
MEANS = np.array([-1, 0.5, 0.1, 1.2, -0.4, 2.0])
EMISSION = Mixture(
    np.ones((6, 1)), Gaussians(MEANS[:, None], Diagonal(np.ones((6, 1))))
)

every_kind = pytest.mark.parametrize(
    ("across", "silence"), list(product([False, True], [None, "sil"]))
)


def units_of(across, silence):
    """An "a" asks what follows it. A "b" asks what comes before, and then after."""
    left, right = (2, 3) if across else (0, 1)
    tree = np.array([[right, 1, 3, 0], [left, 0, ~2, 1], [right, 2, 4, 5]])
    return Units(
        LEXICON,
        {unit: left_right(1, stay) for unit, stay in STAYS.items()},
        {"a": [~0], "b": [~1], "sil": [2]},
        silence,
        SILENCE,
        tree,
        (("a",), ("b",), (None,)),
    )


def tied(unit, before, after):
    if unit == "b":
        return 1 if before != "a" else 4 if after is None else 5
    return 2 if unit == "sil" else 3 if after == "b" else 0


def all_paths(words, length, across, silence):
    """Yield the states, number of silences and prior of each way to say the words."""
    n_gaps = len(words) + 1
    for variants in product(*(LEXICON[word].items() for word in words)):
        for pauses in product([0, 1] if silence else [0], repeat=n_gaps):
            marked = ["sil"] * pauses[0]
            for (units, _), pause in zip(variants, pauses[1:]):
                marked += [*units, *["|"] * (not across), *["sil"] * pause]
            seen = [None, *(u if u in ("a", "b") else None for u in marked), None]
            said = [k for k, unit in enumerate(marked) if unit != "|"]
            chain = [tied(marked[k], seen[k], seen[k + 2]) for k in said]
            stays = np.array([STAYS[marked[k]] for k in said])
            prior = np.prod([p for _, p in variants]) * np.prod(1 - stays)
            if silence:
                prior *= SILENCE ** sum(pauses) * (1 - SILENCE) ** (
                    n_gaps - sum(pauses)
                )
            for cuts in combinations(range(1, length), len(chain) - 1) if chain else ():
                spans = np.diff([0, *cuts, length])
                chance = prior * np.prod(stays ** (spans - 1))
                yield np.repeat(chain, spans), sum(pauses), chance


def enumerated(words, x, *kind):
    """Return each path's states, silences and joint probability with the frames."""
    paths = list(all_paths(words, len(x), *kind))
    if not paths:
        return np.zeros((0, len(x)), int), np.zeros(0), np.zeros(0)
    states, pauses, priors = map(np.array, zip(*paths))
    return states, pauses, priors * norm.pdf(x, MEANS[states]).prod(axis=1)


def embedded(words, x, across, silence):
    units = units_of(across, silence)
    compiled = Transcripts(units, [words], across)
    data = Sequences(x[:, None], np.array([0, len(x)]), np.array([2.0]))
    shared = (
        compiled.tying(units),
        compiled.chances,
        compiled.groups,
        0 * compiled.chances,
    )
    return (
        compiled,
        EmbeddedModel(EMISSION, *shared),
        with_graphs(data, compiled.graphs),
    )


def all_strings(length):
    return [s for n in range(length + 1) for s in product(LEXICON, repeat=n)]


@every_kind
@pytest.mark.parametrize("stored", [10**6, 1])
def test_e_step_and_best_path(across, silence, stored, monkeypatch):
    monkeypatch.setattr(_trellis, "_STORED_CELLS", stored)
    x = np.random.default_rng(0).normal(size=7)
    compiled, model, data = embedded("xyx", x, across, silence)
    states, pauses, joint = enumerated("xyx", x, across, silence)
    shares = 2 * joint / joint.sum()
    posteriors = np.tensordot(shares, np.eye(6)[states], 1)
    found = {name: value[0] for name, value in model.statistics(data).items()}
    assert_allclose(found["log_likelihood"], 2 * np.log(joint.sum()))
    assert_allclose(found["counts"], posteriors.sum(axis=0))
    gaps = x[:, None] - MEANS
    assert_allclose(found["first"][:, 0], (posteriors * gaps).sum(axis=0))

    counts = compiled.updated(compiled.units, found["choices"])
    assert_allclose(counts.silence_prob, shares @ pauses)
    assert_allclose(counts.transitions["a"][1].sum(), posteriors[:, [0, 3]].sum())
    assert_allclose(counts.transitions["a"][1, 2], 2 * 2)
    assert_allclose(counts.transitions["b"][1, 2], 2 + counts.lexicon["x"]["a", "b"])

    best = Aligner(compiled.units, EMISSION, ["xyx"])(data)
    assert_allclose(best.score, np.log(joint.max()))
    path = [span.name for span in best.states for _ in range(span.start, span.end)]
    assert path == list(states[joint.argmax()])


@every_kind
def test_the_tree_search_and_its_lattice(across, silence):
    language = NGramModel(2).fit([list("xyz"), list("xx"), list("zy")])
    strings = all_strings(4)
    priors = language.score_samples([list(s) for s in strings])
    models = word_models(units_of(across, silence))
    search = Search(language._automaton(models.words), models, 0.5, -0.3)
    for seed in range(3):
        x = 1.5 * np.random.default_rng(seed).normal(size=4)
        best = [
            enumerated(s, x, across, silence)[2].max(initial=1e-99) for s in strings
        ]
        scores = np.log(best) + 0.5 * priors + 0.3 * np.array(list(map(len, strings)))
        table = norm.logpdf(x, MEANS[:, None])
        score, words = search.best(table)
        assert score == pytest.approx(scores.max())
        assert tuple(words) == strings[scores.argmax()]
        found = search.lattice(table, np.inf).n_best(2)
        assert [score for score, _ in found] == pytest.approx(np.sort(scores)[:-3:-1])


@pytest.mark.like_cases
@every_kind
@pytest.mark.parametrize("boost", [0, 0.4])
def test_mmi_statistics(across, silence, boost):
    x, scale = np.random.default_rng(1).normal(size=4), 0.6
    prices = dict(zip(LEXICON, [-0.5, -1.5, -1.0]))
    compiled, model, data = embedded("xy", x, across, silence)
    rivals = word_loop(word_models(compiled.units), scale, np.array([*prices.values()]))
    found = Contest(model, rivals, scale, boost).statistics(data)

    states, _, joint = enumerated("xy", x, across, silence)
    above = (joint**scale).sum()
    right = np.tensordot(joint**scale / above, np.eye(6)[states], 1)
    below, counts = 0.0, np.zeros(6)
    for string in all_strings(4):
        states, _, joint = enumerated(string, x, across, silence)
        overlap = right[np.arange(4), states].sum(axis=1)
        weights = joint**scale * np.exp(sum(map(prices.get, string)) - boost * overlap)
        below += weights.sum()
        counts += weights @ np.eye(6)[states].sum(axis=1)
    assert_allclose(found["log_likelihood"][0], 2 * np.log(above / below), 1e-6)
    assert_allclose(found["counts"][0], 2 * right.sum(axis=0), atol=1e-6)
    assert_allclose(found["rivals_counts"][0], 2 * counts / below, atol=1e-6)


def test_words_share_their_prefixes():
    spelled = ["aab", "aaa", "aa", "ab"]
    lexicon = {word: {tuple(word): 1.0} for word in spelled}
    transitions = dict.fromkeys("ab", left_right(1))
    models = word_models(Units(lexicon, transitions, {"a": [0], "b": [1]}))
    below = [set(models.words[models.leaves[a:b]]) for a, b in models.spans]
    expected = [spelled, spelled[:3], ["aab"], ["aaa"], ["ab"]]
    assert sorted(sorted(below[k]) for k in models.node_spans) == sorted(
        map(sorted, expected)
    )


def test_a_word_passes_over_several_tees():
    a = np.array([[0, 1, 0], [0, 0.75, 0.25], [0, 0, 0]])
    t = np.array([[0, 0.6, 0.4], [0, 0.5, 0.5], [0, 0, 0]])
    units = Units({"v": {tuple("ttat"): 1.0}}, {"a": a, "t": t}, {"a": [0], "t": [1]})
    search = Search(free_loop(1), word_models(units))
    assert search.best(np.zeros((2, 1)))[0] == pytest.approx(np.log(0.4**3 * 0.25))
    # A word of tees alone still takes a frame.
    units = replace(units, lexicon={"v": {("t",): 1.0}})
    assert Transcripts(units, ["vv"], False).graphs[0].least_frames == 2
