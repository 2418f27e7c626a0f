"""N-grams in sorted arrays, and back-off models over them.

Level k holds the (k + 1)-grams as sorted keys, `suffix * base + oldest word`, where
`suffix` is the place in level k - 1 of the n-gram without its oldest word, and `base`
counts the codes, START included. Level 0 holds every code. The prefix and the suffix of
every n-gram are present too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._data import Array
from ._automaton import Automaton
from ._base import summed_masses

MAX_ORDER = 32


def index_ngrams(
    words: Array, positions: Array, order: int, base: int
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield each level's keys, the tokens at which its n-grams end, and their places.

    `positions` counts the tokens before each one in its own run of words.
    """
    ends, places = np.arange(len(words)), words
    yield np.arange(base), ends, places
    for level in range(1, order):
        long_enough = positions[ends] >= level
        ends = ends[long_enough]
        found = places[long_enough] * base + words[ends - level]
        keys, places = np.unique(found, return_inverse=True)
        yield keys, ends, places


def link_ngrams(keys: list[Array]) -> Iterator[tuple[Array, Array]]:
    """Yield the places of the prefixes and the suffixes of each level from 1 up."""
    base = len(keys[0])
    prefixes = np.zeros(base, np.int64)
    for lower, level in pairwise(keys):
        suffixes, oldest = np.divmod(level, base)
        prefixes = np.searchsorted(lower, prefixes[suffixes] * base + oldest)
        yield prefixes, suffixes


def _add_rows(matrix: csr_array, chosen: Array, out: Array, rows: Array) -> None:
    """Add matrix[chosen] to out[rows], without the cost of SciPy's indexing."""
    starts = matrix.indptr[chosen]
    counts = matrix.indptr[chosen + 1] - starts
    cells = np.arange(counts.sum()) + (starts + counts - counts.cumsum()).repeat(counts)
    places = (rows * out.shape[1]).repeat(counts) + matrix.indices[cells]
    out.ravel()[places] += matrix.data[cells]


class BackoffTable(NamedTuple):
    """By level: keys, log p(last word | the rest), and log back-off weights."""

    keys: list[Array]
    scores: list[Array]
    backoffs: list[Array]

    @property
    def history_length(self) -> int:
        return len(self.keys) - 1

    def spell(self, level: int, places: Array) -> Array:
        """Give the codes of n-grams, of shape (len(places), level + 1)."""
        columns = []
        for keys in self.keys[level::-1]:
            places, oldest = np.divmod(keys[places], len(self.keys[0]))
            columns.append(oldest)
        return np.column_stack(columns)

    def _matches(
        self, older: Array, newest: Array
    ) -> Iterator[tuple[int, Array, Array]]:
        """Yield each level, the rows whose endings it holds, and their places."""
        base = len(self.keys[0])
        rows, places, oldest = np.arange(len(newest)), newest, newest
        yield 0, rows, places
        for level in range(1, older.shape[1] + 1):
            keys = self.keys[level]
            if not len(keys):
                return
            # What comes before the first START is padding.
            begun = oldest == base - 1
            oldest = older[rows, -level]
            wanted = places * base + oldest
            places = np.searchsorted(keys, wanted)
            found = (keys.take(places, mode="clip") == wanted) & ~begun
            rows, places, oldest = rows[found], places[found], oldest[found]
            yield level, rows, places

    def log_probabilities(self, histories: Array, words: Array) -> Array:
        scores, reached = np.empty(len(words)), np.empty(len(words), np.int64)
        for level, rows, places in self._matches(histories, words):
            scores[rows], reached[rows] = self.scores[level][places], level
        if histories.shape[1]:
            contexts = self._matches(histories[:, :-1], histories[:, -1])
            for level, rows, places in contexts:
                scores[rows] += self.backoffs[level][places] * (reached[rows] <= level)
        return scores

    def block_masses(self, blocks: Array, n_draws: int) -> Callable[[Array], Array]:
        """Give a function from histories to the probability of each block of words."""
        if n_draws * len(blocks) < sum(map(len, self.keys[1:])):
            return summed_masses(self.log_probabilities, blocks)
        n_blocks, lasts = blocks.max() + 1, np.append(blocks, -1)
        unigram = np.bincount(blocks, np.exp(self.scores[0][:-1]))
        # What each history's own n-grams add to each block, beyond backing off.
        extras = []
        for level, (prefixes, suffixes) in enumerate(link_ngrams(self.keys)):
            lower = self.backoffs[level][prefixes] + self.scores[level][suffixes]
            extra = np.exp(self.scores[level + 1]) - np.exp(lower)
            lasts = lasts[suffixes]
            used = lasts >= 0
            cells = extra[used], (prefixes[used], lasts[used])
            extras.append(csr_array(cells, (len(self.keys[level]), n_blocks)))

        def masses(histories: Array) -> Array:
            table = np.tile(unigram, (len(histories), 1))
            if histories.shape[1]:
                contexts = self._matches(histories[:, :-1], histories[:, -1])
                for level, rows, places in contexts:
                    table[rows] *= np.exp(self.backoffs[level][places, None])
                    _add_rows(extras[level], places, table, rows)
            # What is left where the terms cancel is only rounding.
            return np.where(table > 1e-14, table, 0.0)

        return masses

    def automaton(self, codes: Array) -> Automaton:
        """Give an acceptor of the words with these codes, which may repeat.

        State 0 is the empty history. The others are the histories that differ from
        their suffixes: those that some arc or END extends, or that pay to back off.
        """
        base, order = len(self.keys[0]), len(self.keys)
        start, end = base - 1, base - 2
        n_users = np.bincount(codes, minlength=base)
        links = [(np.zeros(base, np.int64),) * 2, *link_ngrams(self.keys)]
        lasts, reachable = [self.keys[0]], [(n_users > 0) | (self.keys[0] == start)]
        extended = []
        for prefixes, suffixes in links[1:]:
            lasts.append(lasts[-1][suffixes])
            after = reachable[-1][prefixes]
            reachable.append(after & (n_users[lasts[-1]] > 0))
            goes_on = reachable[-1] | after & (lasts[-1] == end)
            extended.append(np.bincount(prefixes[goes_on], minlength=len(lasts[-2])))

        # `states` gives each n-gram the state of its longest suffix that is one.
        states, first_state = np.zeros(1, np.int64), 0
        arcs, histories = [], [np.zeros((1, 0), np.int64)]
        backoff_targets, backoff_scores = [np.array([-1])], [np.zeros(1)]
        for level, (prefixes, suffixes) in enumerate(links):
            used = np.flatnonzero(reachable[level] & (n_users[lasts[level]] > 0))
            sources, states = states[prefixes[used]], states[suffixes]
            if level < order - 1:
                differs = (extended[level] > 0) | (self.backoffs[level] != 0)
                new = np.flatnonzero(reachable[level] & differs)
                backoff_targets.append(states[new])
                backoff_scores.append(self.backoffs[level][new])
                states[new] = sum(map(len, histories)) + np.arange(len(new))
                histories.append(self.spell(level, new))
            if level == 0:
                first_state = int(states[start])
            scores = self.scores[level][used]
            arcs.append((sources, lasts[level][used], states[used], scores))
        sources, labels, targets, scores = map(np.concatenate, zip(*arcs))

        # An arc of UNKNOWN is copied for each word that has its code.
        copies = np.repeat(np.arange(len(labels)), n_users[labels])
        turns = np.arange(len(copies)) - np.searchsorted(copies, copies)
        first_users = np.cumsum(n_users) - n_users
        words = np.argsort(codes)[first_users[labels[copies]] + turns]
        by_state = np.lexsort((words, sources[copies]))
        copies = copies[by_state]
        finals = np.concatenate(
            [self.log_probabilities(h, np.full(len(h), end)) for h in histories]
        )
        return Automaton(
            start=first_state,
            offsets=np.searchsorted(sources[copies], np.arange(len(finals) + 1)),
            arc_words=words[by_state],
            arc_targets=targets[copies],
            arc_scores=scores[copies],
            backoff_targets=np.concatenate(backoff_targets),
            backoff_scores=np.concatenate(backoff_scores),
            final_scores=finals,
        )
