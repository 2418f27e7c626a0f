"""Nested n-gram features, whose normalisers cost one term a feature.

An n-gram's score is its weight plus the score of its suffix. A history's normaliser is
that of its suffix, with the terms replaced for the words that were seen after it.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from .._data import Array
from ._ngram_table import BackoffTable, link_ngrams

# Only a line search's wild trial gets near; exp() must not overflow there.
_MAX_SCORE = 200.0


class NestedFeatures:
    """The n-grams of all levels, end to end, and the loss of their weights.

    Each n-gram below the top level is a history too. The empty one comes after them.
    """

    def __init__(self, keys: list[Array], counts: list[Array]) -> None:
        self.keys, self.counts = keys, np.concatenate(counts)
        self.bounds = np.cumsum([0, *map(len, keys)])
        self.levels = [slice(a, b) for a, b in pairwise(self.bounds)]
        self.root = self.bounds[-2]
        links = [np.full((2, len(keys[0])), self.root)]
        links += [
            first + np.array(pair)
            for first, pair in zip(self.bounds, link_ngrams(keys))
        ]
        self.prefixes, self.suffixes = np.hstack(links)
        self.longer = slice(len(keys[0]), None)
        # Each token is counted once, at its longest history and its longest n-gram.
        totals = self._by_prefix(self.counts)
        self.history_counts = totals - self._by_suffix(totals[:-1], slice(self.root))
        shared = self._by_suffix(self.counts[self.longer], self.longer)[:-1]
        self.own_counts = self.counts - np.pad(shared, (0, len(keys[-1])))

    def _by_prefix(self, values: Array, at: slice = slice(None)) -> Array:
        return np.bincount(self.prefixes[at], values, self.root + 1)

    def _by_suffix(self, values: Array, at: slice) -> Array:
        return np.bincount(self.suffixes[at], values, self.root + 1)

    def _terms(self, weights: Array) -> tuple[Array, Array, Array]:
        """Give each n-gram's score and its exponential, and each history's sum."""
        scores = weights.copy()
        for level in self.levels[1:]:
            scores[level] += scores[self.suffixes[level]]
        terms = np.exp(np.clip(scores, -_MAX_SCORE, _MAX_SCORE, out=scores))
        terms[len(self.keys[0]) - 1] = 0  # START is never predicted.
        sums = self._by_prefix(terms).astype(np.float64)
        replaced = self._by_prefix(terms[self.suffixes[self.longer]], self.longer)
        for level in self.levels[:-1]:
            sums[level] += np.maximum(sums[self.suffixes[level]] - replaced[level], 0)
        return scores, terms, sums

    def loss(self, weights: Array, alpha: float) -> tuple[float, Array]:
        """Give alpha / 2 * |weights|^2 less the log likelihood, and its gradient."""
        scores, terms, sums = self._terms(weights)
        loss = self.history_counts @ np.log(sums) - self.own_counts @ scores
        # The derivative by each normaliser, through those of longer histories too.
        slopes = self.history_counts / sums
        for level in self.levels[-2::-1]:
            slopes += self._by_suffix(slopes[level], level)
        slopes = slopes[self.prefixes]
        expected = terms * slopes
        for level in self.levels[:0:-1]:
            change = expected[level] - terms[self.suffixes[level]] * slopes[level]
            expected[: self.root] += self._by_suffix(change, level)[:-1]
        gradient = expected - self.counts + alpha * weights
        return float(loss + alpha / 2 * weights @ weights), gradient

    def table(self, weights: Array) -> BackoffTable:
        """Give the back-off form: with no feature, only the normaliser changes."""
        scores, _, sums = self._terms(weights)
        logs = np.log(sums)
        scores -= logs[self.prefixes]
        return BackoffTable(
            self.keys,
            [scores[level] for level in self.levels],
            [logs[self.suffixes[level]] - logs[level] for level in self.levels[:-1]],
        )
