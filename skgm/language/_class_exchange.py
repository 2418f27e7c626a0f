"""Word classes that make a class bigram likely."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import xlogy

from .._data import Array
from .._jit.exchange import exchange_words
from ._vocabulary import Corpus

# The search holds five square tables.
MAX_CLASSES = 4000


def find_classes(
    corpus: Corpus, n_classes: int, max_iter: int, tol: float
) -> tuple[Array, list[float], bool]:
    """Give each word's class (-1 if unseen), each pass's objective, and convergence.

    The objective is the log likelihood of the class bigram, unsmoothed.
    """
    size = len(corpus.vocabulary)
    # Each sentence follows an END, which so serves as START too.
    before, after = np.roll(corpus.words, 1), corpus.words
    weights = corpus.weights * ((before < size - 1) | (corpus.positions == 0))
    bigrams = csr_array((weights, (before, after)), (size, size))
    neighbours = vstack([bigrams, bigrams.T], format="csr")
    counts = np.bincount(after, corpus.weights, size)
    words = np.argsort(-counts[:-1], kind="stable")[: np.count_nonzero(counts[:-1])]
    n_classes = max(min(n_classes, len(words)), 1)
    if n_classes > MAX_CLASSES:
        raise ValueError(f"n_classes must be at most {MAX_CLASSES}, not {n_classes}.")
    # The commonest words start alone, and all the others together.
    classes = np.full(size, n_classes - 1)
    classes[words[:n_classes]] = np.arange(len(words[:n_classes]))
    classes[-1] = n_classes
    rows = neighbours.indptr.astype(np.int64), neighbours.indices.astype(np.int64)
    entries = bigrams.tocoo()

    def count_pairs() -> tuple[Array, float]:
        pairs = np.zeros((n_classes + 1, n_classes + 1))
        np.add.at(pairs, (classes[entries.row], classes[entries.col]), entries.data)
        totals = (pairs.sum(axis=0) + pairs.sum(axis=1)) / 2
        gain = xlogy(pairs, pairs).sum() - 2 * xlogy(totals, totals).sum()
        return pairs, float(gain + xlogy(counts, counts).sum())

    pairs, objective = count_pairs()
    history, converged = [objective], False
    while len(history) <= max_iter and not converged:
        moves = exchange_words(words, classes, pairs, *rows, neighbours.data)
        pairs, objective = count_pairs()
        converged = not moves or objective - history[-1] < tol * counts.sum()
        history.append(objective)
    return np.where(counts > 0, classes, -1)[:-1], history[1:], bool(converged)
