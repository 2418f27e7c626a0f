"""Lattices, confusion networks and word networks, against enumeration of paths."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from skgm.recognition import ConfusionNetwork, Lattice, WordNetwork

seeds = pytest.mark.parametrize("seed", range(15))


def random_lattice(seed, *, timed=True, unique=False):
    """Node numbers and arcs are shuffled, and some arcs take no time."""
    rng = np.random.default_rng(seed)
    pairs = [(n, n + 1) for n in range(6)]
    pairs += [sorted(rng.choice(7, 2, replace=False)) for _ in range(10)]
    names, times = rng.permutation(7), np.empty(7, int)
    times[names] = np.cumsum(rng.integers(0, 5, 7))
    words = rng.choice(np.array(["a", "b", "c", None]), 16)
    return Lattice(
        *names[rng.permutation(pairs)].T,
        [w and f"{w}{k}" for k, w in enumerate(words)] if unique else words,
        times=times if timed else None,
        acoustic=rng.normal(-3, 3, 16),
        language=rng.normal(-1, 1, 16),
        lm_scale=2.0,
        insertion_penalty=0.7,
    )


def enumerate_paths(lattice):
    """List (score, arcs, words), best first."""

    def walk(node):
        arcs = np.flatnonzero(lattice.sources == node)
        return [[a, *rest] for a in arcs for rest in walk(lattice.targets[a])] or [[]]

    (start,) = set(lattice.sources) - set(lattice.targets)
    found = []
    for arcs in walk(start):
        words = [w for w in lattice.words[arcs] if w is not None]
        score = lattice.acoustic[arcs].sum() - lattice.insertion_penalty * len(words)
        score += lattice.lm_scale * lattice.language[arcs].sum()
        found.append((score, arcs, words))
    return sorted(found, reverse=True)


@seeds
@pytest.mark.parametrize("scale", [None, 0.1, 500.0])
def test_posteriors(seed, scale):
    lattice = random_lattice(seed)
    scores, paths, _ = zip(*enumerate_paths(lattice))
    expected = np.zeros(16)
    for share, arcs in zip(softmax(np.array(scores) * (scale or 0.5)), paths):
        expected[arcs] += share
    assert_allclose(lattice.posteriors(scale), expected, atol=1e-10)


@seeds
def test_n_best_gives_each_string_once_with_its_best_score(seed):
    lattice, expected = random_lattice(seed), {}
    for score, _, words in enumerate_paths(lattice):
        expected.setdefault(tuple(words), score)
    scores, strings = zip(*lattice.n_best(10_000))
    assert list(map(tuple, strings)) == list(expected)
    assert_allclose(scores, list(expected.values()))
    assert lattice.n_best(2) == lattice.n_best(10_000)[:2]
    assert lattice.best_path() == strings[0]


def test_n_best_is_not_lost_among_equal_paths():
    nodes = np.repeat(np.arange(200), 3)
    strings = Lattice(nodes, nodes + 1, ["a", "a", "b"] * 200).n_best(5)
    assert len({tuple(words) for _, words in strings}) == 5
    assert len(Lattice(nodes, nodes + 1, ["a"] * 600).n_best(5)) == 1


@seeds
def test_pruning(seed):
    lattice = random_lattice(seed)
    paths = enumerate_paths(lattice)
    for beam in (0, 4, np.inf):
        near = {a for s, arcs, _ in paths if s >= paths[0][0] - beam for a in arcs}
        assert set(lattice.prune(beam).acoustic) == set(lattice.acoustic[list(near)])
    for least in (0.2, 1.0):
        good = {*np.flatnonzero(lattice.posteriors() >= least), *paths[0][1]}
        kept = {a for _, arcs, _ in paths if good.issuperset(arcs) for a in arcs}
        pruned = lattice.prune(min_posterior=least)
        assert set(pruned.acoustic) == set(lattice.acoustic[list(kept)])
        assert pruned.best_path() == paths[0][2]


def test_impossible_arcs_and_new_scales():
    lattice = Lattice(
        [0, 0, 0], [1, 1, 1], "abc", acoustic=[0, -1, 5], language=[-2, 0, -np.inf]
    )
    assert lattice.n_best(5) == [(-1, ["b"]), (-2, ["a"])]
    assert list(ConfusionNetwork.from_lattice(lattice).slots[0]) == ["b", "a"]
    lattice.lm_scale = 0
    assert lattice.best_path() == ["c"]


def test_lattice_with_no_arcs():
    lattice = Lattice([], [], [], times=[0]).prune(1)
    assert lattice.n_best(3) == [(0, [])]
    assert ConfusionNetwork.from_lattice(lattice).prune().consensus() == []


@pytest.mark.parametrize(
    ("sources", "targets", "options", "message"),
    [
        ([0, 1, 2, 3, 3], [1, 2, 3, 1, 4], {}, r"cycle.*\[1, 2, 3, 1\]"),
        ([0, 0], [0, 1], {}, r"cycle.*\[0, 0\]"),
        ([0, 1], [2, 2], {}, r"one start.*\[0, 1\]"),
        ([0, 0], [1, 2], {}, r"one end.*\[1, 2\]"),
        ([0], [-1], {}, "targets"),
        ([0.5], [1], {}, "sources"),
        ([0], [1], {"times": [3, 2]}, "back in time"),
        ([0], [1], {"times": [3]}, "times"),
        ([0], [1], {"acoustic": [np.nan]}, "Arc 0.*acoustic"),
        ([0], [1], {"language": [0, 0]}, "language"),
        ([0], [1], {"acoustic": [-np.inf]}, "No path"),
    ],
)
def test_bad_lattice(sources, targets, options, message):
    with pytest.raises(ValueError, match=message):
        Lattice(sources, targets, ["a"] * len(sources), **options)


@seeds
@pytest.mark.parametrize("timed", [True, False])
def test_slots_hold_the_marginals_of_the_paths(seed, timed):
    lattice = random_lattice(seed, timed=timed, unique=True)
    network = ConfusionNetwork.from_lattice(lattice)
    places = {word: k for k, slot in enumerate(network.slots) for word in slot}
    expected = [{} for _ in network.slots]
    scores, _, strings = zip(*enumerate_paths(lattice))
    for share, words in zip(softmax(np.array(scores) / 2), strings):
        assert (np.diff([places[word] for word in words]) > 0).all()
        said = {places[word]: word for word in words}
        for k, slot in enumerate(expected):
            slot[said.get(k)] = slot.get(said.get(k), 0) + share
    for actual, slot in zip(network.slots, expected):
        assert {None: 0} | actual == pytest.approx({None: 0} | slot, abs=1e-8)
        assert list(actual.values()) == sorted(actual.values(), reverse=True)


def test_slots_follow_words_and_times():
    # "a b" at 0.5, "a c" with a later boundary at 0.3, and "b" alone at 0.2.
    lattice = Lattice(
        [0, 1, 0, 2, 0],
        [1, 3, 2, 3, 3],
        "abacb",
        times=[0, 12, 20, 22],
        language=np.log([0.5, 1, 0.3, 1, 0.2]),
    )
    network = ConfusionNetwork.from_lattice(lattice)
    assert network.slots[0] == pytest.approx({"a": 0.8, None: 0.2})
    assert network.slots[1] == pytest.approx({"b": 0.7, "c": 0.3})
    assert network.spans.tolist() == [[0, 15], [12, 22]]


def test_pruning_to_pairs():
    slots = [{"c": 0.2, "a": 0.5, "b": 0.3}, {None: 0.9, "d": 0.1}, {"e": 1.0}]
    network = ConfusionNetwork(slots, [[0, 1], [1, 2], [2, 3]])
    assert network.consensus() == ["a", "e"]
    assert network.prune().slots == [{"a": 0.5, "b": 0.3}, *slots[1:]]
    assert network.prune(min_posterior=0.4).slots == [{"a": 0.5}, {"e": 1.0}]
    assert network.prune(1).spans.tolist() == [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match="Slot 1"):
        ConfusionNetwork([{"a": 1}, {"a": 0.7, "b": 0.7}])


@seeds
def test_automaton_scores_strings_as_the_network_does(seed):
    rng = np.random.default_rng(seed)
    sources, targets = np.c_[[range(5), range(1, 6)], rng.integers(6, size=(2, 6))]
    words, scores = rng.choice(np.array(["a", "b", None, None]), 11), -rng.random(11)
    network = WordNetwork(sources, targets, words, scores=scores, start=0, end=5)
    automaton = network._automaton(["b", "unused", "a"])

    def step(best, word):
        new = best.copy() if word is None else np.full(6, -np.inf)
        arcs = np.array([w == word for w in words])
        np.maximum.at(new, targets[arcs], best[sources[arcs]] + scores[arcs])
        return new

    def walk(state, string):
        if not string:
            return automaton.final_scores[state]
        return max(
            (
                automaton.arc_scores[k] + walk(automaton.arc_targets[k], string[1:])
                for k in range(*automaton.offsets[state : state + 2])
                if automaton.arc_words[k] == {"b": 0, "a": 2}[string[0]]
            ),
            default=-np.inf,
        )

    for string in (s for n in range(5) for s in product("ab", repeat=n)):
        best = np.where(np.arange(6), -np.inf, 0)
        for word in [None] * 5 + [w for said in string for w in [said] + [None] * 5]:
            best = step(best, word)
        assert_allclose(walk(automaton.start, string), best[5])


def test_bad_network():
    with pytest.raises(ValueError, match="'b' has no model"):
        WordNetwork([0, 1], [1, 2], "ab")._automaton(["a"])
    with pytest.raises(ValueError, match="No path"):
        WordNetwork([0, 2], [1, 1], "ab", start=0, end=2)
    rising = WordNetwork([0, 1, 1], [1, 1, 2], ["a", None, None], scores=[0, 1, 0])
    with pytest.raises(ValueError, match="cycle of null arcs"):
        rising._automaton(["a"])
