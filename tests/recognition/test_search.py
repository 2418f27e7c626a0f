"""The beam search against dense Viterbi on the flattened model."""

from itertools import product

import numpy as np
import pytest

from skgm.language._automaton import Automaton
from skgm.recognition._search import Search, free_loop
from skgm.recognition._word_models import WordModels

N_WORDS, N_TIED = 3, 6
KINDS = ["loop", "unigram", "trigram", "network"]


@pytest.fixture(autouse=True)
def prune_small_models(monkeypatch):
    monkeypatch.setattr("skgm.recognition._search._EXACT_NODES", 0)


def some_scores(rng, shape, share):
    return np.where(rng.random(shape) < share, -3 * rng.random(shape), -np.inf)


def random_words(rng, silence):
    """Return (states, entry, transitions, exit) for each word, then for silence."""
    graphs = []
    for size in rng.integers(1, 4, N_WORDS + silence):
        entry, leave = some_scores(rng, (2, size), 0.3)
        moves = some_scores(rng, (size, size), 0.3)
        entry[0], leave[-1] = -rng.random(2)
        for node in range(size):
            moves[node, node : node + 2] = -rng.random()
        graphs.append((rng.integers(N_TIED, size=size), entry, moves, leave))
    return graphs


def pack_words(graphs, prices):
    """Words that share nothing are a tree with one branch each."""
    states, entry, moves, leave = zip(*graphs, strict=True)
    words = np.repeat(np.arange(len(states)), list(map(len, states)))
    entry, leave, spoken = np.concatenate(entry), np.concatenate(leave), words < N_WORDS
    within = np.full((len(words), len(words)), -np.inf)
    for word, matrix in enumerate(moves):
        within[np.ix_(words == word, words == word)] = matrix
    skip, take = prices or (None, 0.0)
    ways_in = np.where([spoken, ~spoken], [entry, entry + take], -np.inf)
    edges, exits = np.vstack([within, ways_in]), np.isfinite(leave)
    return WordModels(
        np.arange(N_WORDS),
        np.concatenate(states),
        np.cumsum([0, *np.isfinite(edges).sum(axis=1)]),
        np.isfinite(edges).nonzero()[1],
        edges[np.isfinite(edges)],
        np.cumsum([0, *exits]),
        words[exits],
        np.zeros(exits.sum(), int),
        leave[exits],
        [True],
        skip,
        np.arange(N_WORDS),
        [(0, N_WORDS), *((w, w + 1) for w in range(N_WORDS))],
        np.where(spoken, words + 1, -1),
    )


def pack_arcs(arcs, backoffs, finals):
    """Build an automaton from each state's list of (word, target, score)."""
    flat = np.array([arc for row in arcs for arc in sorted(row)]).T
    offsets = np.cumsum([0, *map(len, arcs)])
    targets, prices = map(np.array, zip(*backoffs, strict=True))
    return Automaton(
        0, offsets, *flat[:2].astype(int), flat[2], targets, prices, finals
    )


def random_language(rng, kind):
    """Return an automaton, and its arcs and final scores with no backing off left."""
    words = range(N_WORDS)
    if kind == "loop":
        return free_loop(N_WORDS), [[(w, 0, 0.0) for w in words]], np.zeros(1)
    if kind == "unigram":
        arcs, finals = [[(w, 0, -3 * rng.random()) for w in words]], -rng.random(1)
        return pack_arcs(arcs, [(-1, 0.0)], finals), arcs, finals
    if kind == "network":
        arcs = [
            [(rng.integers(N_WORDS), rng.integers(4), -rng.random()) for _ in range(4)]
            for _ in range(4)
        ]
        finals = some_scores(rng, 4, 0.3)
        finals[arcs[0][0][1]] = -1.0
        return pack_arcs(arcs, [(-1, 0.0)] * 4, finals), arcs, finals
    histories = [(), *((w,) for w in words), *((v, w) for v in words for w in words)]
    # A listed word is often worse than backing off would be, and must still be used.
    listed = {
        (h, w): -5 * rng.random()
        for h in histories
        for w in words
        if not h or rng.random() < 0.5
    }
    weights = {h: rng.normal(-0.5) for h in histories}
    # Unlisted pairs are no history, so each word's target is known where it is found.
    histories = [h for h in histories if len(h) < 2 or (h[:1], h[1]) in listed]
    listed = {
        (h, w): score
        for (h, w), score in listed.items()
        if len(h) < 2 or (h[1:], w) in listed
    }

    def arc(h, w):
        after = (*h, w)[-2:]
        return w, histories.index(after if after in histories else (w,)), score(h, w)

    def score(h, w):
        return listed[h, w] if (h, w) in listed else weights[h] + score(h[1:], w)

    finals = -rng.random(len(histories))
    automaton = pack_arcs(
        [[arc(h, w) for w in words if (h, w) in listed] for h in histories],
        [(histories.index(h[1:]) if h else -1, weights[h]) for h in histories],
        finals,
    )
    return automaton, [[arc(h, w) for w in words] for h in histories], finals


def dense_viterbi(graphs, prices, arcs, finals, scale, penalty, table):
    """Give every arc and every state's silence its own nodes in one matrix."""
    skip, take = prices or (0.0, None)
    units = [
        (word, source, target, scale * score - penalty)
        for source, row in enumerate(arcs)
        for word, target, score in row
    ]
    if prices:
        units += [(N_WORDS, state, state, take) for state in range(len(arcs))]
    nodes = [
        (u, n) for u, unit in enumerate(units) for n in range(len(graphs[unit[0]][0]))
    ]
    unit, node = np.array(nodes).T
    word, source, target, price = (np.array(c)[unit] for c in zip(*units, strict=True))
    states, entry, leave = (
        np.array([graphs[w][part][n] for w, n in zip(word, node, strict=True)])
        for part in (0, 1, 3)
    )
    spoken = word < N_WORDS
    within = np.full((len(nodes), len(nodes)), -np.inf)
    for u, (w, *_) in enumerate(units):
        within[np.ix_(unit == u, unit == u)] = graphs[w][2]
    across = leave[:, None] + price + entry + skip * np.outer(spoken, spoken)
    across[(target[:, None] != source) | np.outer(~spoken, ~spoken)] = -np.inf
    moves = np.maximum(within, across)
    scores = np.where(source == 0, price + entry + skip * spoken, -np.inf)
    scores, pointers = scores + table[states, 0], []
    for column in table.T[1:]:
        pointers.append((scores[:, None] + moves).argmax(axis=0))
        scores = (scores[:, None] + moves).max(axis=0) + column[states]
    scores += leave + skip * spoken + scale * finals[target]
    here, said = scores.argmax(), []
    for pointer in pointers[::-1]:
        if across[pointer[here], here] > within[pointer[here], here]:
            said.append(word[here])
        here = pointer[here]
    return scores.max(), [w for w in [word[here], *said[::-1]] if w < N_WORDS]


class Case:
    def __init__(self, seed, kind, silence, n_frames=14):
        rng = np.random.default_rng(seed)
        self.graphs = random_words(rng, silence)
        self.prices = tuple(-rng.random(2)) if silence else None
        self.automaton, self.arcs, self.finals = random_language(rng, kind)
        self.scale, self.penalty = 0.5 + rng.random(), rng.normal()
        self.table = 2 * rng.standard_normal((N_TIED, n_frames))

    def search(self, beam=np.inf):
        models = pack_words(self.graphs, self.prices)
        return Search(self.automaton, models, self.scale, self.penalty, beam)

    def exact(self):
        language = self.arcs, self.finals, self.scale, self.penalty
        return dense_viterbi(self.graphs, self.prices, *language, self.table)

    def forced(self, words):
        """Return the score of the best path that says these words."""
        arcs = [[(word, at + 1, 0.0)] for at, word in enumerate(words)] + [[]]
        finals = np.append(np.full(len(words), -np.inf), string_score(self, words))
        language = arcs, finals, self.scale, self.penalty
        return dense_viterbi(self.graphs, self.prices, *language, self.table)[0]


@pytest.mark.parametrize("silence", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_an_unlimited_beam_is_exact_viterbi(kind, silence):
    for seed in range(30):
        case = Case(seed, kind, silence)
        score, words = case.search().best(case.table)
        expected_score, expected_words = case.exact()
        assert score == pytest.approx(expected_score, abs=1e-9)
        assert words == expected_words


@pytest.mark.parametrize("kind", KINDS)
def test_a_narrow_beam_still_ends_and_never_beats_viterbi(kind):
    losses = []
    for seed in range(30):
        case = Case(seed, kind, seed % 2)
        losses.append(case.exact()[0] - case.search(0.01).best(case.table)[0])
    assert np.isfinite(losses).all()
    assert min(losses) > -1e-9
    assert max(losses) > 1


def segment_score(graph, table):
    states, entry, moves, leave = graph
    scores = entry + table[states, 0]
    for column in table.T[1:]:
        scores = (scores[:, None] + moves).max(axis=0) + column[states]
    return (scores + leave).max()


def string_score(case, words):
    """Return the language score of the best way to say the words."""
    reached = [(0, 0.0)]
    for word in words:
        reached = [
            (target, total + score)
            for state, total in reached
            for said, target, score in case.arcs[state]
            if said == word
        ]
    return max((total + case.finals[at] for at, total in reached), default=-np.inf)


@pytest.mark.parametrize("beam", [np.inf, 3.0])
@pytest.mark.parametrize("kind", KINDS)
def test_a_lattice_has_the_best_path_and_exact_acoustic_scores(kind, beam):
    for seed in range(12):
        case = Case(seed, kind, seed % 2)
        search = case.search(beam)
        score, words = search.best(case.table)
        lattice = search.lattice(case.table, 4.0)
        assert lattice.n_best(1) == [(pytest.approx(score), words)]
        assert len(lattice.prune(4.001).words) == len(lattice.words)
        starts, stops = lattice.times[lattice.sources], lattice.times[lattice.targets]
        for arc, word in enumerate(lattice.words):
            frames = case.table[:, starts[arc] : stops[arc]]
            if word is not None:
                expected = segment_score(case.graphs[word], frames)
            elif frames.size:
                expected = segment_score(case.graphs[-1], frames) + case.prices[1]
            else:
                expected = 0 if lattice.targets[arc] == lattice.end else case.prices[0]
            # With pruning, an arc may miss an alignment that the search never saw.
            assert lattice.acoustic[arc] <= expected + 1e-9
            if beam == np.inf:
                assert lattice.acoustic[arc] == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["unigram", "trigram"])
def test_language_scores_add_up_along_every_path(kind):
    for seed in range(8):
        case = Case(seed, kind, seed % 2)
        lattice = case.search().lattice(case.table, 6.0)
        lattice.acoustic[:], lattice.lm_scale, lattice.insertion_penalty = 0, 1, 0
        for score, words in lattice.n_best(20):
            assert score == pytest.approx(string_score(case, words))


@pytest.mark.parametrize("kind", KINDS)
def test_a_lattice_holds_the_runner_up(kind):
    for seed in range(4):
        case = Case(seed, kind, seed % 2, n_frames=4)
        strings = [s for n in range(1, 5) for s in product(range(N_WORDS), repeat=n)]
        scores = [case.forced(string) for string in strings]
        if case.prices:
            scores.append(case.forced(()))
        expected = [score for score in sorted(scores)[:-3:-1] if score > -np.inf]
        found = case.search().lattice(case.table, np.inf).n_best(2)
        assert [score for score, _ in found] == pytest.approx(expected)


def test_a_lattice_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr("skgm.recognition._search._MAX_ARCS", 4**7)
    case = Case(0, "trigram", True, n_frames=2000)
    with pytest.raises(ValueError, match="Lower lattice_beam"):
        case.search().lattice(case.table, np.inf)


def test_a_cap_on_tokens_narrows_the_search(monkeypatch):
    case = Case(0, "trigram", True, n_frames=200)
    search, rows = case.search(), case.table.T.copy()
    free = search.advance(rows, *search.begin(), 50.0, 50.0)[1]
    monkeypatch.setattr("skgm.recognition._search._TOKENS_PER_BEAM", 6 / 50)
    capped = search.advance(rows, *search.begin(), 50.0, 50.0)[1]
    assert capped["frame"][-2] > 190
    assert len(capped) < len(free) / 2
